"""The real `mcp` client, connected to a real gateway in each way that there is.

async with connected(server, "http", "2026") as client:
    result = await client.call_tool("echo", {"message": "hi"})
"""

import asyncio
import json
import os
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.homes import ISTHMUS, python_card

MCP_AGENTS = Path(__file__).with_name("mcp_agents.py")
REVISIONS = {"2026": "auto", "2025": "legacy"}
WAYS = [(transport, revision) for transport in ("http", "stdio", "relay") for revision in REVISIONS]


def stdio_parameters(*arguments, env=None):
    command, *rest = [*ISTHMUS, "mcp", *map(str, arguments)]
    return StdioServerParameters(command=command, args=rest, env={**os.environ, **(env or {})})


@asynccontextmanager
async def connected(server, transport, revision, caller="alice", *token_options, **options):
    """Over `stdio` the caller is `local`, in a process of its own on the server's home."""
    if transport == "http":
        async with (
            httpx2.AsyncClient(headers=server.headers(caller, *token_options), timeout=120, trust_env=False) as http,
            Client(
                streamable_http_client(f"{server.url}/mcp", http_client=http), mode=REVISIONS[revision], **options
            ) as client,
        ):
            yield client
        return
    if transport == "stdio":
        parameters = stdio_parameters("--home", server.home, env=server.env)
    else:
        parameters = stdio_parameters("--url", server.url, env={"ISTHMUS_TOKEN": server.token(caller, *token_options)})
    async with Client(parameters, mode=REVISIONS[revision], **options) as client:
        yield client


def gateway_cards():
    shared = ("echo", "asker", "counter", "waiter", "recaller")
    own = ("gallery", "repeater", "half_done", "two_steps", "interviewer", "noisy", "stuck", "dawdler")
    return {name: python_card(name) for name in shared} | {name: python_card(name, file=MCP_AGENTS) for name in own}


async def call(client, tool, **arguments):
    """The structured content of a call that succeeds."""
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content[0].text
    return result.structured_content


async def settled(client, shown):
    """Follows a result's advice for as long as the task is working."""
    while shown["state"] == "working":
        shown = await call(client, "task_wait", task_id=shown["task_id"])
    return shown


async def soon(probe):
    """`eventually`, without stopping the event loop that a client runs on."""
    async with asyncio.timeout(60):
        while not (value := probe()):
            await asyncio.sleep(0.02)
    return value


def modern_request(method, params=None, capabilities=None):
    """The body and headers of one 2026 request, for what the client cannot be made to send."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": capabilities or {},
    }
    params = {**(params or {}), "_meta": meta}
    name = params.get("name") or params.get("taskId") or params.get("uri")
    headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method, **({"Mcp-Name": name} if name else {})}
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, headers


def post(server, body, headers=(), caller="alice", path="/mcp"):
    usual = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
    content = body if isinstance(body, bytes) else json.dumps(body)
    headers = {**usual, **server.headers(caller), **dict(headers)}
    return httpx2.post(server.url + path, content=content, headers=headers, timeout=60, trust_env=False)


def reply_in(response):
    """The last message of a response, whether or not it is a stream."""
    events = [line.removeprefix("data:") for line in response.text.splitlines() if line.startswith("data:")]
    return json.loads(events[-1] if events else response.text)
