"""Calls to real servers, over each transport and in each revision."""

import asyncio
import base64

import pytest

from isthmus.gateway.errors import Invalid
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.tasks.events import Status
from isthmus.gateway.tasks.parts import Data, File, Text, data_of
from tests.support.core import core, outcome, until
from tests.support.mcp_remote import BINARY, DATA, LINK, NAME_FORM, PNG, McpRemote

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module", params=["stdio-old", "stdio-new", "http-old", "http-new"])
def remote(request, tmp_path_factory):
    with McpRemote(tmp_path_factory.mktemp("remote"), *request.param.split("-")) as remote:
        yield remote


@pytest.fixture(scope="module")
async def gateway(remote, tmp_path_factory):
    async with core(tmp_path_factory.mktemp("home"), {"tools": remote.card()}) as gateway:
        yield gateway


def use(tool, **arguments):
    return Data({"tool": tool, "arguments": arguments})


async def test_a_data_part_picks_the_tool(gateway):
    view = await gateway.run("tools", use("echo", text="héllo"))
    assert (outcome(view), view.task.agent, view.parts) == (("completed", "done"), "tools.echo", [Text("héllo")])
    assert (await gateway.settled(view)).task.tainted


async def test_a_message_that_picks_nothing_is_told_how_to_with_every_page_of_tools(gateway):
    with pytest.raises(Invalid, match=r'"tool": NAME.* echo, .* grow\.'):
        await gateway.run("tools", "Hello")


async def test_data_goes_there_and_back_unchanged(gateway):
    data = {**DATA, "huge": 10**30, "nested": [{"a": None}, 1.0]}
    view = await gateway.run("tools.mirror", Data(data))
    assert repr(view.data) == repr(data)


async def test_every_kind_of_content_becomes_a_part(gateway):
    view = await gateway.run("tools.media", Data({}))
    assert view.parts == [
        Text("Here they are."),
        File(None, PNG, "image/png"),
        File(None, BINARY, "audio/wav"),
        File("notes.txt", "héllo".encode(), "text/plain", metadata={"uri": "test://files/notes.txt"}),
        File("all.bin", BINARY, metadata={"uri": "test://files/all.bin"}),
        File("report.pdf", url="https://files.example.com/report.pdf"),
        Data(DATA),
    ]


async def test_a_result_of_over_a_mebibyte_arrives(gateway):
    view = await gateway.run("tools.big", Data({"size": 1_200_000}))
    assert len(view.parts[0].text) == 1_200_000


async def test_progress_too_long_to_guard_at_once_is_left_out(gateway):
    view = await gateway.run("tools.progress", "word " * 10_000)
    reports = {
        entry.event.message.text
        for entry in await gateway.gateway.services.store.entries(view.task.id, 0, 100)
        if getattr(entry.event, "message", None) and entry.event.message.role == "agent"
    }
    assert len(view.text) == 50_000 and any("progress was left out" in text for text in reports)
    assert max(map(len, reports)) < 100


async def test_progress_becomes_status(gateway):
    view, seen = await gateway.start("tools.progress", "Done"), []
    with gateway.tasks.watch(view) as watch:
        while view.task.state.running:
            seen += [entry.event for entry in await watch.next(60)]
    reports = [event.message.text for event in seen if isinstance(event, Status) and event.message]
    assert reports == ["step 1", "step 2", "step 3"]


async def test_a_tool_error_fails_the_task_with_its_content(gateway):
    blocks = [{"type": "text", "text": "No such city."}]
    view = await gateway.run("tools", use("content", blocks=blocks, structured={"code": 7}, error=True))
    assert (outcome(view), view.note, view.data) == (("failed", "error"), "No such city.", {"code": 7})


async def test_a_protocol_error_fails_the_task(gateway):
    view = await gateway.run("tools.refuse", "Not today.")
    assert outcome(view) == ("failed", "error")
    assert view.note == 'The call to "tools.refuse" failed. It answered with error -32602: Not today.'


async def test_the_trace_reaches_the_server(gateway, remote):
    trace = f"00-{'ab' * 16}-{'cd' * 8}-01"
    await gateway.run("tools.echo", "traced", trace=trace)
    assert remote.events("called", text="traced")[0]["meta"]["traceparent"].startswith(trace[:35])


async def test_calls_run_side_by_side_and_cancel_reaches_only_its_own(gateway, remote):
    kept, dropped = [await gateway.start("tools.work", text) for text in ("kept", "dropped")]
    await until(lambda: len(remote.events("called", tool="work")) == 2, 90)
    await gateway.tasks.cancel(dropped.task.caller, dropped.task.id)
    await until(lambda: remote.events("canceled", text="dropped"))
    remote.release("kept")
    assert (await gateway.settled(kept)).parts == [Text("released kept")]


async def test_a_question_pauses_the_task_and_is_asked_again_until_the_reply_fits(gateway):
    view = await gateway.run("tools", use("ask", text="Who?", times=2))
    assert outcome(view) == ("input-required", None)
    assert view.note.startswith("Who?") and data_of(view.task.status.message.parts) == {"schema": NAME_FORM}
    view = await gateway.reply(view, Data({"name": 7}))
    assert view.note.startswith("That reply does not fit: name: 7 is not of type 'string'.\n\nWho?")
    view = await gateway.reply(await gateway.reply(view, "Ada"), "/decline")
    assert view.data == {"replies": [{"action": "accept", "content": {"name": "Ada"}}, {"action": "decline"}]}


async def test_each_caller_sees_only_its_own_question(gateway):
    callers = [Caller(name) for name in ("ann", "ben", "cat")]
    views = await asyncio.gather(*(gateway.run("tools.ask", f"For {c.name}", caller=c) for c in callers))
    assert [view.note.splitlines()[0] for view in views] == ["For ann", "For ben", "For cat"]
    views = await asyncio.gather(*(gateway.reply(v, v.task.caller.name, caller=v.task.caller) for v in views))
    assert [view.parts[0].text for view in views] == ["Hello, ann", "Hello, ben", "Hello, cat"]


async def test_a_link_to_visit_is_auth_required(gateway):
    view = await gateway.run("tools.sign_in", "Connect your account.")
    assert outcome(view) == ("auth-required", None) and LINK in view.note
    assert (await gateway.reply(view, "Done")).parts == [Text("accept")]


async def test_cancel_while_paused_reaches_a_server_that_is_waiting(gateway, remote):
    view = await gateway.run("tools.ask", "Never answered")
    assert outcome(await gateway.tasks.cancel(view.task.caller, view.task.id)) == ("canceled", "canceled")
    if remote.revision == "old":
        await until(lambda: remote.events("canceled", text="Never answered"))


async def test_a_new_tool_is_announced_and_can_be_called(gateway):
    changes = []
    unsubscribe = gateway.gateway.kinds["mcp"].on_change(lambda: changes.append(1))
    await gateway.run("tools.grow", "sprout")
    await until(lambda: changes)
    unsubscribe()
    assert (await gateway.run("tools.sprout", "Hi")).parts == [Text("Hi")]


@pytest.mark.parametrize("error", [False, True])
async def test_a_secret_in_a_result_is_in_nothing_that_is_stored(gateway, error):
    secret = "sk-ant-api03-" + "aB3dE6gH9" * 9
    blocks = [
        {"type": "resource", "resource": {"uri": "test://key", "blob": base64.b64encode(secret.encode()).decode()}}
    ]
    view = await gateway.run("tools", use("content", blocks=blocks, error=error))
    steps = await gateway.gateway.services.store.steps(view.task.id)
    assert secret.encode() not in view.parts[0].content and blocks[0]["resource"]["blob"] not in str(steps)
