"""What the gateway tells a view, and whom, through the real MCP client."""

import asyncio
import json
import subprocess
import sys
import threading

import pytest
from mcp.client.extension import advertise
from mcp.shared.exceptions import MCPError

from tests.support.app_host import APPS, hasty, view_call, wire, with_apps
from tests.support.homes import Server, isthmus, write_home
from tests.support.mcp_clients import (
    REVISIONS,
    call,
    connected,
    gateway_cards,
    modern_request,
    post,
    reply_in,
    settled,
    soon,
)
from tests.support.model_server import Say

pytestmark = pytest.mark.anyio

VIEW = "ui://isthmus/task.html"


@pytest.fixture(scope="module")
async def client(server):
    async with with_apps(server, "http", "2026") as connection:
        yield connection


async def updates(client, task_id, until=lambda update: "outcome" in update):
    """Every update, as a view would get them, up to the one that `until` accepts."""
    got = [await view_call(client, "poll", task_id=task_id)]
    while got[-1]["more"] or not until(got[-1]):
        got.append(await view_call(client, "poll", task_id=task_id, after=got[-1]["after"], seen=got[-1]["seen"]))
    return got


def items_in(got):
    return [item for update in got for item in update["items"]]


async def begun(client, tool, **arguments):
    """A call that is still open, and the task that a view finds for it."""
    calling = asyncio.create_task(call(client, tool, **arguments))
    return calling, (await view_call(client, "find", tool=tool, arguments=arguments))["task_id"]


@pytest.mark.parametrize("revision", REVISIONS)
async def test_the_extension_only_adds_and_only_for_a_client_that_declares_it(server, revision):
    async def seen_by(client):
        tools, resources = wire(await client.list_tools())["tools"], wire(await client.list_resources())["resources"]
        return tools, resources

    async def result_for(client):
        result = wire(await client.call_tool("asker", {"message": "hi"}))
        ids = result["structuredContent"]
        return json.dumps(result).replace(ids["task_id"], "TASK").replace(ids["context_id"], "CONTEXT")

    other_type = [advertise("io.modelcontextprotocol/ui", {"mimeTypes": ["text/uri-list"]})]
    async with (
        connected(server, "http", revision, "carol") as plain,
        connected(server, "http", revision, "carol", extensions=other_type) as other,
        with_apps(server, "http", revision, "carol") as apps,
    ):
        await call(plain, "echo", message="hi")
        assert await result_for(plain) == await result_for(apps)
        tools, resources = await seen_by(plain)
        assert await seen_by(other) == (tools, resources)
        assert "ui://" not in json.dumps([tools, resources]) and "task_view" not in json.dumps(tools)
        with pytest.raises(MCPError, match="no tool named"):
            await plain.call_tool("task_view_poll", {"task_id": "x"})
        with pytest.raises(MCPError, match="no such resource"):
            await plain.read_resource(VIEW)

        more_tools, [view, *same_resources] = await seen_by(apps)
        marks = {tool["name"]: tool.pop("_meta", {}).get("ui") for tool in more_tools}
        assert (more_tools[: len(tools)], same_resources) == (tools, resources)
        assert [marks[tool["name"]] for tool in more_tools[len(tools) :]] == [{"visibility": ["app"]}] * 3
        assert (marks["review"], marks["task_wait"], view["uri"]) == ({"resourceUri": VIEW}, None, VIEW)
        [page] = (await apps.read_resource(VIEW)).contents
        assert (page.mime_type, page.meta) == ("text/html;profile=mcp-app", {"ui": {"prefersBorder": True}})


def test_the_server_starts_without_the_view():
    code = "import sys, isthmus.adapters.mcp.server.endpoint; print([m for m in sys.modules if 'server.view' in m])"
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True).strip() == "[]"


async def test_an_older_client_keeps_the_extension_where_there_are_no_sessions(tmp_path):
    with Server(write_home(tmp_path, gateway_cards()), env={"ISTHMUS_WORKERS": "2"}) as server:
        for transport in ("http", "relay"):
            async with with_apps(server, transport, "2025") as client:
                calling, task_id = await begun(client, "waiter", message=str(tmp_path / transport))
                (tmp_path / transport).touch()
                assert (await updates(client, task_id))[-1]["outcome"]["text"] == (await calling)["text"] == "released"
        async with connected(server, "http", "2025") as plain:
            assert not any(tool.meta for tool in (await plain.list_tools()).tools)


async def test_a_call_waits_only_if_its_view_has_found_it(client, tmp_path):
    gate = tmp_path / "gate"
    watched, task_id = await begun(client, "waiter", message=str(gate))
    # An equal call is nobody's to find, so its result must name its task, and soon.
    twin = await call(client, "waiter", message=str(gate))
    assert (twin["state"], watched.done()) == ("working", False) and twin["task_id"] != task_id
    gate.touch()
    assert ((await watched)["task_id"], (await watched)["text"]) == (task_id, "released")
    assert (await settled(client, twin))["text"] == "released"


async def test_a_task_is_given_to_one_view_and_a_second_makes_the_call_return(client, tmp_path):
    """The second may be that of a call which the user has not allowed yet, to any tool with these arguments."""
    gate = tmp_path / "gate"
    watched, task_id = await begun(client, "waiter", message=str(gate))
    assert await view_call(client, "find", arguments={"message": str(gate)}) == {"task_id": None}
    result = await asyncio.wait_for(watched, 60)
    assert (result["state"], result["task_id"]) == ("working", task_id)
    gate.touch()


async def test_nobody_else_finds_reads_or_writes_to_a_task(server, client, tmp_path):
    arguments = {"message": str(tmp_path / "gate")}
    calling, task_id = await begun(client, "waiter", **arguments)
    for who in (["bob"], ["root", "--admin"], ["alice", "--agents", "echo"]):
        async with with_apps(hasty(server), "http", "2026", *who) as other:
            assert await view_call(other, "find", arguments=arguments) == {"task_id": None}
            assert await view_call(other, "poll", task_id=task_id) == {"gone": True}
            sent = await other.call_tool("task_view_send", {"task_id": task_id, "message_id": "a", "message": "hi"})
            assert sent.is_error and "no task" in sent.content[0].text.lower()
    (tmp_path / "gate").touch()
    assert (await calling)["text"] == "released"


async def test_a_message_acts_once_and_only_where_it_was_written(client, model):
    model.script(Say("A thesis.", hold=(first := threading.Event())), Say("More.", hold=(third := threading.Event())))
    calling, task_id = await begun(client, "interview", message="Begin.")

    async def send(message_id, message, **more):
        arguments = {"task_id": task_id, "message_id": message_id, "message": message, **more}
        result = await client.call_tool("task_view_send", arguments)
        return result.content[0].text if result.is_error else None

    await updates(client, task_id, lambda update: update["task"]["speakers"] == ["analyst"])
    assert await asyncio.gather(send("one", "Be brief."), send("one", "Be brief.")) == [None, None]
    first.set()
    assert "live view" in (await calling)["next"]
    question = (await updates(client, task_id, lambda update: True))[-1]["task"]["question"]["id"]
    assert "has asked something" in await send("two", "Use euros.")
    assert [await send("three", "Ada", question_id=question) for _ in range(2)] == [None, None]
    assert "has been answered" in await send("four", "Bea", question_id=question)
    await call(client, "task_cancel", task_id=task_id)
    third.set()
    sent = [item["text"] for item in items_in(await updates(client, task_id)) if item["kind"] == "sent"]
    assert sent == ["Begin.", "Be brief.", "Ada"]


async def test_a_result_that_is_not_signed_off_and_a_key_are_never_shown(server, client, model):
    model.script("The hidden thesis.", "The hidden review.")
    waiting = await settled(client, await call(client, "signed", message=f"My key is {model.key}."))
    got = await updates(client, waiting["task_id"], lambda update: True)
    assert "hidden" not in json.dumps(got) and model.key not in json.dumps(got)
    assert [item["speaker"] for item in items_in(got) if item["kind"] == "turn"] == ["analyst", "reviewer"]
    assert got[-1]["task"]["approval"]["url"] == f"{server.url}/console/approvals/{waiting['approval_id']}"
    for question in ("", waiting["approval_id"]):
        arguments = {"task_id": waiting["task_id"], "message_id": "a", "message": "Approved.", "question_id": question}
        assert (await client.call_tool("task_view_send", arguments)).is_error
    assert isthmus(server.home, "approvals", "approve", waiting["approval_id"]).returncode == 0
    assert "The hidden review." in (await updates(client, waiting["task_id"]))[-1]["outcome"]["text"]


async def test_a_judge_is_neither_named_nor_quoted_while_it_works(client, model):
    model.script("A thesis.", Say({"done": True, "reason": "Enough."}, hold=(ruling := threading.Event())))
    calling, task_id = await begun(client, "judged", message="Begin.")
    await soon(lambda: len(model.requests) == 2)
    got = await updates(client, task_id, lambda update: True)
    assert got[-1]["task"]["speakers"] == [] and "Enough" not in json.dumps(got)
    ruling.set()
    assert (await calling)["stop_reason"] == "judge"


async def test_updates_are_bounded_and_say_nothing_twice(client):
    done = await settled(client, await call(client, "windy", message="x" * 150_000))
    got = await updates(client, done["task_id"])
    opening, *spoken = items_in(got)
    assert len(got) > 2 and max(len(json.dumps(update)) for update in got) < 400_000
    assert len(opening["text"]) + opening["omitted"] == 150_000 and opening["omitted"]
    assert [(item["labels"], len(item["text"])) for item in spoken] == [([f"turn {n}"], 80_000) for n in (1, 2, 3, 4)]


async def test_a_long_log_comes_in_pages(client):
    done = await settled(client, await call(client, "counter", message="1100", max_cost_usd=0.25))
    got = await updates(client, done["task_id"])
    assert (len(got), got[0]["cap"]["written"], got[-1]["outcome"]["text"]) == (3, "$0.25", "counted to 1100")
    for after in (-1, 10**30):
        refused = await client.call_tool("task_view_poll", {"task_id": done["task_id"], "after": after})
        assert refused.is_error and '"after" must be' in refused.content[0].text


async def test_a_client_with_both_extensions_gets_an_mcp_task_once_its_view_has_found_it(server, tmp_path):
    def ask(name, **arguments):
        both = {"extensions": APPS | {"io.modelcontextprotocol/tasks": {}}}
        request = modern_request("tools/call", {"name": name, "arguments": arguments}, both)
        return asyncio.to_thread(lambda: reply_in(post(server, *request))["result"])

    arguments = {"message": str(tmp_path / "gate")}
    made, found = await asyncio.gather(ask("waiter", **arguments), ask("task_view_find", arguments=arguments))
    (tmp_path / "gate").touch()
    assert (made["resultType"], made["taskId"]) == ("task", json.loads(found["content"][0]["text"])["task_id"])
