"""What is particular to HTTP."""

import asyncio
import json
from pathlib import Path

import httpx2
import pytest
from mcp import MCPError
from mcp_types import ToolListChangedNotification

from tests.support.homes import Server, python_card, write_home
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

pytestmark = pytest.mark.anyio


def opening(version="2025-11-25"):
    params = {"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    return {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}


def session(server, version="2025-11-25"):
    return {"Mcp-Session-Id": post(server, opening(version)).headers["Mcp-Session-Id"]}


def calling(name, **arguments):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize("path", ["/mcp", "/mcp/"])
def test_the_slash_is_optional_and_the_token_is_not(server, path):
    body, headers = modern_request("tools/list")
    listed = reply_in(post(server, body, headers, path=path))["result"]
    assert (listed["cacheScope"], listed["tools"][0]["name"]) == ("private", "asker")
    assert post(server, body, headers | {"Authorization": ""}, path=path).status_code == 401


def test_a_session_belongs_to_the_caller_that_opened_it(server):
    headers = session(server)
    assert post(server, calling("task_list"), headers).status_code == 200
    assert post(server, calling("task_list"), headers, caller="bob").status_code == 404


def test_each_request_of_a_session_has_its_own_tokens_scope(server):
    narrow = session(server) | server.headers("alice", "--agents", "asker")
    assert "no tool named" in reply_in(post(server, calling("echo", message="hi"), narrow))["error"]["message"]


async def test_a_caller_sees_only_its_own_tools_tasks_and_resources(server):
    async with (
        connected(server, "http", "2026") as alice,
        connected(server, "http", "2026", "carol", "--agents", "echo") as carol,
    ):
        task_id = (await call(alice, "echo", message="mine"))["task_id"]
        assert [tool.name for tool in (await carol.list_tools()).tools if "task_" not in tool.name] == ["echo"]
        assert await call(carol, "task_list") == {"tasks": []}
        assert (await carol.list_resources()).resources == []
        for tool in ("task_wait", "task_read", "task_cancel"):
            assert "There is no task" in (await carol.call_tool(tool, {"task_id": task_id})).content[0].text
        with pytest.raises(MCPError, match="There is no task"):
            await carol.read_resource(f"isthmus://tasks/{task_id}/answer")


async def test_resources_come_in_pages(server):
    async with connected(server, "http", "2026", "dave") as client:
        made = [(await call(client, "echo", message=f"n{number}"))["task_id"] for number in range(21)]
        first = await client.list_resources()
        second = await client.list_resources(cursor=first.next_cursor)
        assert {each.uri.split("/")[3] for each in first.resources + second.resources} == set(made)
        assert second.next_cursor is None
        with pytest.raises(MCPError, match="cursor"):
            await client.list_resources(cursor="nonsense")


def test_a_body_may_pass_the_sdks_limit_but_not_ours(server):
    def sent(size):
        file = {"name": "a.bin", "base64": "AAAA" * (size // 4)}
        return post(server, *modern_request("tools/call", {"name": "echo", "arguments": {"files": [file]}}))

    assert reply_in(sent(5 << 20))["result"]["structuredContent"]["state"] == "completed"
    refused = sent(17 << 20)
    assert refused.status_code == 413
    assert "limits.body_bytes" in refused.json()["error"]["message"]


def test_malformed_requests_get_errors_that_name_the_cause(server):
    body, headers = modern_request("tools/call", {"name": "echo", "arguments": {"data": {"n": float("nan")}}})
    assert "NaN" in reply_in(post(server, body, headers))["result"]["content"][0]["text"]
    for broken in (b"{", b"[" * 5000, b"\xff", json.dumps(body).replace("NaN", r'"\ud800"').encode()):
        for revision in (headers, session(server)):
            assert reply_in(post(server, broken, revision))["error"]["code"] == -32700
    body["params"]["arguments"] = "text"
    assert '"params.arguments" is missing or not valid' in reply_in(post(server, body, headers))["error"]["message"]


def test_the_oldest_revision_gets_only_content_that_it_knows(server):
    result = reply_in(post(server, calling("gallery", message="show"), session(server, "2024-11-05")))["result"]
    assert {block["type"] for block in result["content"]} == {"text", "image", "resource"}
    assert "https://files.example/far.txt" in result["content"][-1]["text"]


def test_a_task_begun_over_mcp_is_answered_over_a2a(server):
    asked = reply_in(post(server, calling("asker", message="hi"), headers := session(server)))["result"]
    task_id = asked["structuredContent"]["task_id"]
    message = {"messageId": "m", "taskId": task_id, "role": "user", "parts": [{"kind": "text", "text": "Ada"}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": message}}
    assert "result" in post(server, body, {"Accept": "application/json"}, path="/a2a/asker/").json()
    done = reply_in(post(server, calling("task_wait", task_id=task_id), headers))["result"]
    assert done["structuredContent"]["text"] == "Hello, Ada."


async def test_an_older_client_that_only_drops_its_stream_has_left_too(server, tmp_path):
    gate, headers = tmp_path / "gate", session(server) | server.headers()
    body = calling("two_steps", message=str(gate))
    async with (
        httpx2.AsyncClient(headers={"Accept": "application/json, text/event-stream"}, trust_env=False) as http,
        http.stream("POST", f"{server.url}/mcp", json=body, headers=headers),
    ):
        await soon(Path(f"{gate}.one").exists)
    await asyncio.sleep(1)
    gate.touch()
    await asyncio.sleep(0.5)
    assert not Path(f"{gate}.two").exists()
    done = reply_in(post(server, body | {"id": 2}, headers))["result"]["structuredContent"]
    assert Path(f"{gate}.one").read_text().split() == [done["task_id"]]


async def test_workers_share_the_older_revision_without_sessions_and_forms_without_routing(tmp_path):
    home = write_home(tmp_path, gateway_cards(), settings={"mcp": {"elicit": True}})
    with Server(home, env={"ISTHMUS_WORKERS": "2"}) as one, Server(home, env={"ISTHMUS_WORKERS": "2"}) as two:
        opened = post(one, opening())
        assert "Mcp-Session-Id" not in opened.headers
        assert not reply_in(opened)["result"]["capabilities"]["tools"]["listChanged"]
        assert not reply_in(post(two, calling("echo", message="hi")))["result"]["isError"]

        params, forms = {"name": "asker", "arguments": {"message": "hi"}}, {"elicitation": {}}
        asked = reply_in(post(one, *modern_request("tools/call", params, forms)))["result"]
        responses = {key: {"action": "accept", "content": {"answer": "Ada"}} for key in asked["inputRequests"]}
        again = modern_request(
            "tools/call", params | {"requestState": asked["requestState"], "inputResponses": responses}, forms
        )
        assert "requestState" in reply_in(post(two, *again, caller="bob"))["error"]["message"]
        assert reply_in(post(two, *again))["result"]["structuredContent"]["text"] == "Hello, Ada."


async def test_an_edit_is_announced_in_every_revision_and_on_every_transport(tmp_path):
    told = set()

    async def follow(transport, revision, ready):
        async def note(message):
            if isinstance(message, ToolListChangedNotification):
                told.add((transport, revision))

        async with connected(server, transport, revision, message_handler=note) as client:
            assert client.server_capabilities.tools.list_changed
            if revision == "2026":
                async with client.listen(tools_list_changed=True) as changes:
                    ready.set()
                    await anext(aiter(changes))
            else:
                await client.list_tools()
                ready.set()
                await soon(lambda: (transport, revision) in told)
            assert "asker" in [tool.name for tool in (await client.list_tools()).tools]

    with Server(write_home(tmp_path, {"echo": python_card("echo")})) as server:
        async with asyncio.timeout(120), asyncio.TaskGroup() as group:
            ready = {
                (transport, revision): asyncio.Event()
                for transport in ("http", "stdio", "relay")
                for revision in REVISIONS
            }
            for way, event in ready.items():
                group.create_task(follow(*way, event))
            for event in ready.values():
                await event.wait()
            write_home(tmp_path, {"asker": python_card("asker")})


async def test_at_shutdown_open_calls_get_their_task_ids_and_streams_end_cleanly(tmp_path):
    gates = {revision: tmp_path / revision for revision in REVISIONS}
    with Server(write_home(tmp_path / "home", gateway_cards())) as server:
        async with (
            connected(server, "http", "2026", validate_tool_results=False) as new,
            connected(server, "http", "2025", validate_tool_results=False) as old,
            new.listen(tools_list_changed=True) as changes,
        ):
            calls = [
                asyncio.create_task(call(client, "waiter", message=str(gates[revision])))
                for revision, client in (("2026", new), ("2025", old))
            ]
            await soon(lambda: all(Path(f"{gate}.started").exists() for gate in gates.values()))
            assert await asyncio.to_thread(server.stop) == 0
            results = await asyncio.gather(*calls)
            assert [event async for event in changes] == []
        assert "ERROR" not in server.log
        for gate in gates.values():
            gate.touch()
        server.start()
        async with connected(server, "http", "2026") as client:
            assert [(await settled(client, shown))["text"] for shown in results] == ["released"] * 2
