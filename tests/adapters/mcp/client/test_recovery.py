"""Calls across a restart, and across two gateways on one store."""

import asyncio

import pytest

from isthmus.gateway.tasks.parts import Data
from tests.support.core import ALICE, core, outcome, until
from tests.support.mcp_remote import McpRemote

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    with McpRemote(tmp_path_factory.mktemp("old"), "http", "old") as remote:
        yield remote


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    with McpRemote(tmp_path_factory.mktemp("new"), "http", "new") as remote:
        yield remote


async def test_a_new_revision_question_survives_a_restart_and_an_old_one_fails_clearly(tmp_path, old, new):
    async with core(tmp_path, {"old": old.card(), "new": new.card()}, settings={"lease_seconds": 2}) as gateway:
        kept, lost = [await gateway.run(f"{revision}.ask", "Who?") for revision in ("new", "old")]
    async with core(tmp_path) as gateway:
        assert (await gateway.reply(kept, "Ada")).text == "Hello, Ada"
        lost = await gateway.reply(lost, "Ada")
    assert outcome(lost) == ("failed", "error") and "the process that held it open" in lost.note
    assert len(old.events("called", text="Who?")) == 1


async def test_an_interrupted_call_is_repeated_only_if_that_is_safe(tmp_path, new):
    async with core(tmp_path, {"safe": new.card(safe_to_repeat=["work"]), "unsafe": new.card()}) as gateway:
        safe, unsafe = [await gateway.start(f"{name}.work", name) for name in ("safe", "unsafe")]
        await until(lambda: len(new.events("called", tool="work")) == 2)
    new.release("safe")
    async with core(tmp_path) as gateway:
        safe, unsafe = await gateway.settled(safe), await gateway.settled(unsafe)
    assert safe.text == "released safe"
    assert outcome(unsafe) == ("failed", "error") and "safe_to_repeat" in unsafe.note
    assert [len(new.events("called", text=name)) for name in ("safe", "unsafe")] == [2, 1]


async def test_a_call_whose_stream_cannot_be_resumed_is_not_taken_for_unsent(tmp_path):
    with McpRemote(tmp_path / "remote", "http", "old", resumable=True) as remote:
        async with core(tmp_path, {"tools": remote.card()}) as gateway:
            working = await gateway.start("tools.work", "a")
            await until(lambda: remote.events("called", tool="work"))
            await asyncio.sleep(0.5)
            remote.stop()
            broken = await gateway.settled(working)
    assert outcome(broken) == ("failed", "error") and "may or may not have taken effect" in broken.note


async def test_an_open_call_is_answered_and_canceled_through_another_gateway(tmp_path, old):
    async with core(tmp_path, {"tools": old.card()}) as holder, core(tmp_path) as other:
        answered, canceled = [await holder.run("tools.ask", text) for text in ("Answer me", "Cancel me")]
        assert (await other.reply(answered, "Ada")).text == "Hello, Ada"
        await other.tasks.cancel(ALICE, canceled.task.id)
        await until(lambda: old.events("canceled", text="Cancel me"))


async def test_a_call_refused_until_a_page_is_visited_is_made_again(tmp_path, old):
    async with core(tmp_path, {"tools": old.card()}) as gateway:
        done, declined = [await gateway.run("tools.sign_in", Data({"text": text, "error": True})) for text in "ab"]
        assert outcome(done) == ("auth-required", None)
        assert (await gateway.reply(done, "Signed in")).text == "accept"
        assert outcome(await gateway.reply(declined, "/decline")) == ("failed", "error")
    assert [len(old.events("called", tool="sign_in", text=text)) for text in "ab"] == [2, 1]
