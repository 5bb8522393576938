"""The real `mcp` client, connected to a real gateway in each way that there is.

async with connected(server, "http", "2026") as client:
    result = await client.call_tool("echo", {"message": "hi"})
"""

import os
from contextlib import asynccontextmanager

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.homes import ISTHMUS

ERAS = {"2026": "auto", "2025": "legacy"}
WAYS = [(transport, era) for transport in ("http", "stdio", "relay") for era in ERAS]


def stdio_parameters(*arguments, env=None):
    command, *rest = [*ISTHMUS, "mcp", *map(str, arguments)]
    return StdioServerParameters(command=command, args=rest, env={**os.environ, **(env or {})})


@asynccontextmanager
async def connected(server, transport, era, caller="alice", *token_options, **options):
    """Over `stdio` the caller is `local`, in a process of its own on the server's home."""
    if transport == "http":
        async with (
            httpx2.AsyncClient(headers=server.headers(caller, *token_options), timeout=120, trust_env=False) as http,
            Client(streamable_http_client(f"{server.url}/mcp", http_client=http), mode=ERAS[era], **options) as client,
        ):
            yield client
        return
    if transport == "stdio":
        parameters = stdio_parameters("--home", server.home, env=server.env)
    else:
        parameters = stdio_parameters("--url", server.url, env={"ISTHMUS_TOKEN": server.token(caller, *token_options)})
    async with Client(parameters, mode=ERAS[era], **options) as client:
        yield client
