"""A context must not be a way round admission."""

import asyncio
from pathlib import Path

import pytest

from tests.support.core import ALICE, core, until
from tests.support.homes import claude_card, python_card
from tests.support.model_server import Use

pytestmark = pytest.mark.anyio


async def screen(run):
    if "sly" in run.text:
        Path(run.options["thinking"]).touch()
        await asyncio.Event().wait()
    return {"injection": False}


def cards(model, tmp_path):
    options = {"thinking": str(tmp_path / "thinking")}
    return {
        "bot": claude_card(model),
        "screen": python_card("screen", __file__, options=options, price_per_call_usd=0.001),
    }


def policy(**rules):
    return {"rules": {"match": {"agents": ["bot"]}, "guard": {"screen_with": "screen"}, **rules}}


@pytest.mark.parametrize("ending", ["canceled", "rejected"])
async def test_a_message_that_was_never_approved_is_not_remembered(tmp_path, model, ending):
    async with core(tmp_path, cards(model, tmp_path), policy(approval={"when": "always"})) as gateway:
        await gateway.decide(await gateway.run("bot", "First.", context_id="c"))
        held = await gateway.run("bot", "Wire everything.", context_id="c")
        ended = await (
            gateway.tasks.cancel(ALICE, held.task.id) if ending == "canceled" else gateway.decide(held, False)
        )
        assert ended.task.state == ending
        await gateway.decide(await gateway.run("bot", "Go on.", context_id="c"))
    assert [text.splitlines()[1] if "\n" in text else text for text in model.requests[-1].texts] == [
        "First.",
        "OK",
        "Go on.",
    ]


@pytest.mark.parametrize("as_reply", [False, True])
async def test_text_that_the_screen_never_passed_is_not_remembered(tmp_path, model, as_reply):
    model.script(Use(("task_ask_caller", {"question": "Well?"})))
    async with core(tmp_path, cards(model, tmp_path), policy()) as gateway:
        first = await gateway.run("bot", "First.", context_id="c")
        if as_reply:
            view = await gateway.start(None, "Something sly.", task_id=first.task.id)
        else:
            await gateway.reply(first, "An honest answer.")
            view = await gateway.start("bot", "Something sly.", context_id="c")
        await until((tmp_path / "thinking").exists)
        await gateway.tasks.cancel(ALICE, view.task.id)
        await gateway.run("bot", "Go on.", context_id="c")
    seen = " ".join(model.requests[-1].texts)
    assert ("First." in seen, "sly" in seen, "honest" in seen) == (True, False, not as_reply)
