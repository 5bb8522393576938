"""Questions from an older server on stdio, which does not say what call they belong to."""

import asyncio

import pytest

from isthmus.adapters.mcp.client import question_router
from isthmus.gateway.identity.callers import Caller
from tests.support.core import ALICE, core, outcome, until
from tests.support.mcp_remote import McpRemote

pytestmark = pytest.mark.anyio
BOB = Caller("bob")


@pytest.fixture
def remote(tmp_path):
    return McpRemote(tmp_path / "remote", "stdio", "old")


@pytest.fixture
async def gateway(tmp_path, remote):
    async with core(tmp_path, {"tools": remote.card()}) as gateway:
        yield gateway


async def bob_at_work(gateway, remote):
    working = await gateway.start("tools.work", "a", caller=BOB)
    await until(lambda: remote.events("called", tool="work"), 90)
    return working


async def test_the_very_first_questions_are_kept_apart(gateway, monkeypatch):
    monkeypatch.setattr("isthmus.adapters.mcp.client.remote.HEAD_START", 60)
    views = await asyncio.gather(*(gateway.run("tools.ask", f"For {c.name}", caller=c) for c in (ALICE, BOB)))
    assert [view.note.splitlines()[0] for view in views] == ["For alice", "For bob"]


async def test_a_question_waits_until_the_other_call_has_succeeded(gateway, remote):
    working = await bob_at_work(gateway, remote)
    asking = await gateway.start("tools.ask", "For alice")
    await until(lambda: remote.events("called", tool="ask"))
    remote.release("a")
    assert (await gateway.settled(working)).text == "released a"
    assert (await gateway.settled(asking)).note.startswith("For alice")
    assert len(remote.events("up")) == 1


async def test_a_question_that_cannot_be_placed_is_shown_to_nobody_and_works_next_time(gateway, remote, monkeypatch):
    monkeypatch.setattr(question_router, "PATIENCE", 0.1)
    working = await bob_at_work(gateway, remote)
    assert outcome(await gateway.run("tools.ask", "For alice")) == ("failed", "error")
    assert (await gateway.run("tools.ask", "For alice")).note.startswith("For alice")
    remote.release("a")
    working = await gateway.settled(working)
    assert outcome(working) == ("completed", "done") and "For alice" not in working.note


async def test_another_callers_canceled_call_may_still_be_the_one_that_asks(gateway, remote):
    working = await bob_at_work(gateway, remote)
    await gateway.tasks.cancel(BOB, working.task.id)
    await until(lambda: remote.events("canceled"))
    refused = await gateway.run("tools.ask", "For alice")
    assert outcome(refused) == ("failed", "error") and "send it again" in refused.note
    assert (await gateway.run("tools.ask", "For alice")).note.startswith("For alice")
