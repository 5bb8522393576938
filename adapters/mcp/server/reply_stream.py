"""The server-sent events that answer one request: its progress, and then its response."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property

import anyio
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.jsonrpc_dispatcher import progress_token_from_params
from mcp.shared.message import ServerMessageMetadata
from mcp.shared.transport_context import TransportContext
from starlette.requests import Request
from starlette.types import Send

from isthmus.adapters.http.bodies import send_body
from isthmus.adapters.mcp.server.apps import SESSION_HEADER
from isthmus.gateway.background import if_longer_than
from isthmus.gateway.json import Json, encode_aside

OPENING_SECONDS = 0.1
"""The headers wait this long for the first event, so that a quick call is answered in one go."""
PING_SECONDS = 15.0
_HEADERS = (
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
)


class ReplyStream:
    """It is the SDK's `DispatchContext` for that request."""

    can_send_request = False
    transport = TransportContext(kind="streamable-http", can_send_request=False)

    def __init__(
        self, request: Request, send: Send, request_id: int | str, params: Mapping[str, Json], session_id: str = ""
    ) -> None:
        self.request = request
        self.request_id = request_id
        self.message_metadata = ServerMessageMetadata(request_context=request)
        self._send = send
        self._token = progress_token_from_params(params)
        self._headers = [*_HEADERS, (SESSION_HEADER.encode(), session_id.encode())] if session_id else [*_HEADERS]
        self._started = False
        self._writing = asyncio.Lock()

    @cached_property
    def cancel_requested(self) -> anyio.Event:
        """Never set: a call that its client cancels is interrupted instead."""
        return anyio.Event()

    async def send_raw_request(
        self, method: str, params: Mapping[str, Json] | None, opts: CallOptions | None = None
    ) -> dict[str, Json]:
        raise NoBackChannelError(method)

    async def notify(self, method: str, params: Mapping[str, Json] | None, opts: CallOptions | None = None) -> None:
        await self._write(await _event({"method": method, "params": params or {}}))

    async def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        if self._token is not None:
            params = {"progressToken": self._token, "progress": progress, "total": total, "message": message}
            await self.notify(
                "notifications/progress", {name: each for name, each in params.items() if each is not None}
            )

    async def end(self, outcome: dict[str, Json] | None) -> None:
        """`outcome` is the `result` or the `error`."""
        await self._write(await _event({"id": self.request_id, **outcome}) if outcome else b"", more=False)

    def kept_alive(self) -> AbstractContextManager[None]:
        """Sends comments while the block lasts, which keep proxies from closing a quiet connection."""

        async def ping() -> None:
            while True:
                await self._write(b": ping\r\n\r\n")
                await asyncio.sleep(PING_SECONDS)

        return if_longer_than(OPENING_SECONDS, ping)

    async def _write(self, body: bytes, *, more: bool = True) -> None:
        async with self._writing:
            if not self._started:
                await self._send({"type": "http.response.start", "status": 200, "headers": self._headers})
                self._started = True
            await send_body(self._send, body, more=more)


async def _event(fields: dict[str, Json]) -> bytes:
    return b"event: message\r\ndata: %b\r\n\r\n" % await encode_aside({"jsonrpc": "2.0", **fields})
