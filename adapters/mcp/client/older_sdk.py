"""What the SDK's client does by itself from 2.4 on, made up for 2.3, which some agent frameworks require."""

from collections.abc import AsyncIterator
from contextvars import ContextVar
from typing import Any

import httpx2
import msgspec
from mcp import Client
from mcp.shared import exceptions
from mcp.shared.exceptions import MCPError
from mcp_types import CONNECTION_CLOSED

_CLOSED: type[MCPError] | None = getattr(exceptions, "ConnectionClosedError", None)
IN_USE = _CLOSED is None

failures: ContextVar[list[httpx2.TransportError]] = ContextVar("failures")
"""Why requests that were made in this context got no answer. The SDK sends each in a copy of its sender's context."""

_NO_ANSWER = "SSE stream ended without a response"
# Servers use the same code for errors of their own, so only its words mark an error as the SDK's.
_OWN_WORDS = ("Connection closed", _NO_ANSWER, "SSE stream ended and reconnection attempts were exhausted")


def is_closed(error: MCPError) -> bool:
    """Whether the connection broke off, as opposed to the server answering with an error."""
    if _CLOSED:
        return isinstance(error, _CLOSED)
    return error.code == CONNECTION_CLOSED and error.message in _OWN_WORDS


def cause_of(error: MCPError) -> BaseException | None:
    """The transport's error behind one that `is_closed`."""
    return noted[-1] if (noted := failures.get(None)) else error.__cause__


def skip_validation(client: Client) -> None:
    """Has an open client take a tool's results as they come."""

    async def accept(name: str, result: object) -> None:
        pass

    client.session.validate_tool_result = accept  # type: ignore[method-assign]


class KeptOpen(httpx2.AsyncBaseTransport):
    """Fails only the message that could not be sent, where the SDK would end the session and all of its calls."""

    def __init__(self, inner: httpx2.AsyncBaseTransport) -> None:
        self._inner = inner

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if request.method != "POST":
            return await self._inner.handle_async_request(request)
        message: dict[str, Any] = msgspec.json.decode(await request.aread())
        awaited = "id" in message and "method" in message
        noted = failures.get([]) if awaited else []
        try:
            if noted and message["method"] == "initialize":
                raise noted[-1]  # A probe that got no answer is no reason to fall back on the older protocol.
            response = await self._inner.handle_async_request(request)
            if response.headers.get("content-type", "").lower().startswith("text/event-stream"):
                response.stream = _Noting(response.stream, noted)
            elif awaited:
                try:
                    await response.aread()
                finally:
                    await response.aclose()
            return response
        except httpx2.TransportError as failure:
            noted.append(failure)
            error = {"code": CONNECTION_CLOSED, "message": _NO_ANSWER}
            return httpx2.Response(502, json={"jsonrpc": "2.0", "id": None, "error": error})


class _Noting(httpx2.AsyncByteStream):
    """A stream of events that keeps the error which ends it, since the SDK drops that."""

    def __init__(self, inner: Any, noted: list[httpx2.TransportError]) -> None:
        self._inner = inner
        self._noted = noted

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._inner:
                yield chunk
        except httpx2.TransportError as failure:
            self._noted.append(failure)
            raise

    async def aclose(self) -> None:
        await self._inner.aclose()
