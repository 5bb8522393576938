import pytest

from tests.support.core import core, outcome
from tests.support.homes import claude_card, python_card
from tests.support.model_server import Say, Use

pytestmark = pytest.mark.anyio


async def test_a_tool_loop_with_a_question_costs_what_the_server_billed(tmp_path, model):
    model.script(
        Use(("echo", {"message": "ping"}), ("task_ask_caller", {"question": "Which one?"}), thinking="Hm."),
        Say("All done, and thank you.", chunks=4),
    )
    cards = {"bot": claude_card(model, tools=["echo"]), "echo": python_card("echo")}
    async with core(tmp_path, cards) as gateway:
        asked = await gateway.run("bot")
        assert asked.note == "Which one?"
        done = await gateway.reply(asked, "The red one")
    assert (outcome(done), done.text) == (("completed", "done"), "All done, and thank you.")
    assert len(model.requests) == 2
    echoed, answered = model.requests[1].tool_results
    assert "ping" in echoed
    assert "The red one" in answered
    assert done.task.usage.cost == model.bill > 0
