"""The server on a pair of pipes."""

from __future__ import annotations

from typing import Any, cast

from mcp.server.stdio import stdio_server

from isthmus.adapters.mcp.server.pipes import Pipes
from isthmus.adapters.mcp.server.server import GatewayServer


class _Output:
    """The pipe to the client, in the form that the SDK writes to."""

    def __init__(self, pipes: Pipes) -> None:
        self._pipes = pipes

    async def write(self, text: str) -> None:
        self._pipes.send(text.encode())

    async def flush(self) -> None:
        return


async def serve_stdio(server: GatewayServer, pipes: Pipes) -> None:
    """Returns when the input ends."""
    lines = (line.decode("utf-8-sig", "replace") async for line in pipes.lines())
    # The SDK asks for files, but only iterates over the one and writes to the other.
    async with stdio_server(cast(Any, lines), cast(Any, _Output(pipes))) as (received, sent):
        await server.run(received, sent, server.create_initialization_options())
