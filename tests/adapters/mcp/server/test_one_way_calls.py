"""Calls that skip the SDK's transport behave as those that go through it, which a client that opens links makes."""

import asyncio
import json
from pathlib import Path

import httpx2
import pytest

from tests.adapters.mcp.server.test_endpoint import calling, opening
from tests.support.homes import Server, write_home
from tests.support.mcp_clients import post, reply_in, soon

pytestmark = pytest.mark.anyio

ACCEPT = {"Accept": "application/json, text/event-stream"}
ONE_WAY, TWO_WAY = {}, {"elicitation": {"url": {}}}
either_way = pytest.mark.parametrize("capabilities", [ONE_WAY, TWO_WAY], ids=["one-way", "two-way"])


def session(server, capabilities):
    """The headers of a session that is fully open."""
    body = opening()
    body["params"]["capabilities"] = capabilities
    headers = {"Mcp-Session-Id": post(server, body).headers["Mcp-Session-Id"], "MCP-Protocol-Version": "2025-11-25"}
    post(server, {"jsonrpc": "2.0", "method": "notifications/initialized"}, headers)
    post(server, {"jsonrpc": "2.0", "id": 1, "method": "ping"}, headers)
    return headers


def went_through_the_transport(response):
    return response.headers.get("Connection") == "keep-alive"


def events(text):
    return [json.loads(line[5:]) for line in text.splitlines() if line.startswith("data:")]


@pytest.mark.parametrize(
    "body",
    [
        calling("nobody"),
        calling("echo", unknown=1),
        calling("echo", data={"n": float("nan")}),
        calling("task_wait", task_id="none") | {"id": "text"},
        calling("echo") | {"params": {"arguments": 1}},
        calling("echo") | {"id": 1.5},
        calling("echo") | {"id": True},
        calling("echo") | {"jsonrpc": "1.0"},
    ],
)
def test_refusals_are_the_same(server, body):
    one_way, two_way = (post(server, body, session(server, each)) for each in (ONE_WAY, TWO_WAY))
    assert one_way.status_code == two_way.status_code
    assert (one_way.text and reply_in(one_way)) == (two_way.text and reply_in(two_way))


@either_way
def test_a_version_that_is_not_known_is_refused(server, capabilities):
    headers = session(server, capabilities) | {"MCP-Protocol-Version": "1999-01-01"}
    assert post(server, calling("task_list"), headers).status_code == 400


@pytest.mark.parametrize(
    ("settings", "transport"), [({}, False), ({"elicit": True}, True), ({"wait_seconds": 3000}, True)]
)
def test_the_transport_keeps_calls_that_may_show_a_form_or_outlast_their_session(tmp_path, settings, transport):
    with Server(write_home(tmp_path, settings={"mcp": settings})) as server:
        response = post(server, calling("task_list"), session(server, {"elicitation": {}}))
    assert went_through_the_transport(response) == transport


@either_way
def test_progress_comes_before_the_result_on_the_sessions_stream(server, capabilities, tmp_path):
    (gate := tmp_path / "gate").touch()
    body, headers = calling("two_steps", message=str(gate)), session(server, capabilities)
    body["params"]["_meta"] = {"progressToken": "p"}
    response = post(server, body, headers)
    progress, result = events(response.text)
    assert progress["params"] == {"progressToken": "p", "progress": 1, "message": "between the steps"}
    assert (result["id"], result["result"]["structuredContent"]["text"]) == (1, "both done")
    assert response.headers["Mcp-Session-Id"] == headers["Mcp-Session-Id"]
    assert went_through_the_transport(response) == (capabilities is TWO_WAY)


def test_a_session_serves_neither_another_caller_nor_anybody_once_it_has_ended(server):
    headers = session(server, ONE_WAY)
    assert post(server, calling("task_list"), headers, caller="bob").status_code == 404
    assert httpx2.delete(f"{server.url}/mcp", headers=headers | server.headers(), trust_env=False).status_code == 200
    assert post(server, calling("task_list"), headers).status_code == 404


@either_way
@pytest.mark.parametrize("leaving", ["cancel", "end the session", "drop"])
async def test_a_call_that_its_client_leaves_starts_no_further_step(server, capabilities, leaving, tmp_path):
    gate, headers = tmp_path / "gate", session(server, capabilities) | server.headers() | ACCEPT
    body, url = calling("two_steps", message=str(gate)), f"{server.url}/mcp"
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False) as http,
        http.stream("POST", url, json=body) as call,
    ):
        await soon(Path(f"{gate}.one").exists)
        if leaving != "drop":
            await (http.post(url, json=cancel) if leaving == "cancel" else http.delete(url))
            assert not [event for event in events((await call.aread()).decode()) if "result" in event]
    await asyncio.sleep(0.7)
    gate.touch()
    await asyncio.sleep(0.3)
    assert not Path(f"{gate}.two").exists()
    done = reply_in(post(server, body, session(server, capabilities)))["result"]["structuredContent"]
    assert Path(f"{gate}.one").read_text().split() == [done["task_id"]]
