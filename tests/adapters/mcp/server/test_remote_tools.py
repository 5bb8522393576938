"""What MCP clients see of a server's tools, and how long they wait."""

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.homes import Server, python_card, write_home
from tests.support.mcp_careless import Careless
from tests.support.mcp_clients import MCP_AGENTS, REVISIONS, call, connected, modern_request, post, reply_in, settled

pytestmark = pytest.mark.anyio

ICON = {"src": "https://tools.example/icon.png", "sizes": ["48x48"]}
DECORATED = {
    "name": "decorated",
    "inputSchema": {"type": "object"},
    "outputSchema": {"type": "object", "properties": {"n": {"$ref": "#/$defs/N"}}, "$defs": {"N": {"type": "integer"}}},
    "icons": [ICON, {"src": "javascript:void(0)"}],
    "_meta": {"example.com/team": "blue", "ui": {"resourceUri": "ui://theirs"}},
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with Careless(home, {None: {"tools": [DECORATED]}}).over("stdio") as card:
        cards = {
            "tools": card,
            "slow": python_card("two_steps", file=MCP_AGENTS),
            "typed": python_card("echo", input_schema={"properties": {"n": {"type": "integer"}}, "required": ["n"]}),
        }
        with Server(write_home(home, cards)) as running:
            yield running


@pytest.mark.parametrize("revision", REVISIONS)
async def test_a_tool_keeps_what_is_still_true_of_it(server, revision):
    async with connected(server, "http", revision) as client:
        # The client checks each result against the schema, which must hold even when the server breaks its own.
        assert [(await call(client, "tools__decorated", n=n))["data"] for n in (1, "x")] == [{"n": 1}, {"n": "x"}]
        tool = next(tool for tool in (await client.list_tools()).tools if tool.name == "tools__decorated")
    assert [icon.model_dump(exclude_none=True) for icon in tool.icons] == [ICON]
    assert tool.meta == {"example.com/team": "blue"}
    own = tool.output_schema["properties"]["data"]["anyOf"][0]
    assert own["properties"] == {"n": {"$ref": "#/properties/data/anyOf/0/$defs/N"}}


async def test_a_cards_own_arguments_are_read_as_a_model_meant_them(server):
    async with connected(server, "http", "2026") as client:
        shown = await call(client, "typed", message="Hello", data='{"n": "3"}', max_cost_usd="0.5")
        assert (await call(client, "task_read", task_id=shown["task_id"], offset="1"))["text"] == shown["text"][1:]
    assert shown["data"] == {"n": 3}


@pytest.mark.parametrize("revision", REVISIONS)
@pytest.mark.parametrize(("query", "header"), [("?wait_seconds=0.2", {}), ("", {"Isthmus-Wait-Seconds": "0.2"})])
async def test_a_client_can_ask_for_a_shorter_wait(server, tmp_path, revision, query, header):
    async with httpx2.AsyncClient(headers=server.headers() | header, timeout=20, trust_env=False) as http:
        transport = streamable_http_client(f"{server.url}/mcp{query}", http_client=http)
        async with Client(transport, mode=REVISIONS[revision], read_timeout_seconds=20) as client:
            shown = await call(client, "slow", message=str(tmp_path / "gate"))
            assert shown["state"] == (await call(client, "task_wait", task_id=shown["task_id"]))["state"] == "working"
            (tmp_path / "gate").touch()
            assert (await settled(client, shown))["text"] == "both done"


@pytest.mark.parametrize("wait", ["soon", "-1", "nan", ""])
def test_a_wait_that_is_no_number_is_named(server, wait):
    response = post(server, *modern_request("tools/list"), path=f"/mcp?wait_seconds={wait}")
    assert '"wait_seconds" in the URL' in reply_in(response)["error"]["message"]
