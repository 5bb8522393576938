"""What a function puts out, when it starts again and when it is not of a plain type."""

import pytest

from isthmus.gateway.tasks.events import Output
from tests.support.core import core, outcome
from tests.support.homes import python_card

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    "options", [{}, {"at_once": True}, {"flowing": True}, {"at_once": True, "flowing": True}], ids=str
)
@pytest.mark.parametrize(
    "attempts",
    [
        ["Do not ship ?", "Go ahead and ship it today"],
        ["Do not ship this release now ?", "Ship it"],
        ["Do not ship ?", "Do not"],
        ["Do not ship ?", "Go and ship"],
        ["Do ?", "Go on"],
        ["Do not ship ?", "Go"],
        ["One two three ?", "Four ? five six seven ?", "One two three eight"],
    ],
    ids=" / ".join,
)
async def test_two_attempts_are_never_spliced(tmp_path, options, attempts):
    (script := tmp_path / "script").write_text("\n".join(attempts))
    async with core(tmp_path, {"bot": python_card("wavering", options=options)}) as gateway:
        view = await gateway.run("bot", str(script))
        while view.task.state.paused:
            view = await gateway.reply(view, "Yes")
    assert (outcome(view), view.text.strip()) == (("completed", "done"), attempts[-1])


@pytest.mark.parametrize("options", [{}, {"flowing": True}], ids=str)
async def test_an_attempt_that_says_the_same_sends_nothing_twice(tmp_path, options):
    (script := tmp_path / "script").write_text("Do not ? ship\nDo not ? ship")
    async with core(tmp_path, {"bot": python_card("wavering", options=options)}) as gateway:
        view = await gateway.reply(await gateway.run("bot", str(script)), "Yes")
        entries = await gateway.gateway.services.store.entries(view.task.id, 0, view.task.seq)
    sent = [part.text for each in entries if isinstance(each.event, Output) for part in each.event.artifact.parts]
    assert "".join(sent) == "Do not ship "


async def test_a_subclass_of_a_plain_type_counts_as_that_type(tmp_path):
    async with core(tmp_path, {"bot": python_card("labeller", tools=["echo"]), "echo": python_card("echo")}) as gateway:
        view = await gateway.run("bot")
    assert (outcome(view), view.text, view.data) == (("completed", "done"), "Fine.", {"key": ["value", 0.5]})
