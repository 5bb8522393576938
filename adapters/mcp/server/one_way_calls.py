"""Tool calls of the older revision whose client will not be asked anything, served without the SDK's transport.

That transport carries requests in both directions, and takes nine tasks and a third of a call's CPU to do it. These
calls need only the SDK's `ServerRunner`, which validates and dispatches as it does for any other. Whatever is unusual
about a request leaves it to the transport.
"""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
from mcp.server.connection import Connection
from mcp.server.runner import ServerRunner
from mcp.server.streamable_http import check_accept_headers
from mcp.shared.dispatcher import coerce_request_id
from mcp.shared.exceptions import MCPError
from mcp_types import CancelledNotificationParams, NotificationParams
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.requests import ClientDisconnect, Request
from starlette.types import Send

from isthmus.adapters.http.disconnects import while_connected
from isthmus.adapters.http.site import caller_of
from isthmus.adapters.mcp.server.apps import SESSION_HEADER
from isthmus.adapters.mcp.server.exchange import Context
from isthmus.adapters.mcp.server.reply_stream import ReplyStream
from isthmus.adapters.mcp.server.server import GatewayServer
from isthmus.gateway.offload import LARGE

UNSEEN_SECONDS = 60
"""The transport ends a session that seems idle, so it is left one call this often."""
LONGEST_CALL_SECONDS = 600
"""Calls that may last longer are all left to it, for the same reason."""


class _Call(msgspec.Struct, forbid_unknown_fields=True):
    """A well-formed `tools/call`."""

    jsonrpc: Literal["2.0"]
    id: int | str
    method: Literal["tools/call"]
    params: dict[str, Any]


_decode = msgspec.json.Decoder(_Call).decode


@dataclass
class _Session:
    """A session of the transport's."""

    caller: str
    runner: ServerRunner[Any]
    takes_forms: bool
    seen_at: float = field(default_factory=time.monotonic)
    calls: dict[int | str, asyncio.Timeout] = field(default_factory=dict)
    """Those that are open, by their ids. Expiring one ends it."""

    def end(self, request_id: int | str) -> None:
        if (call := self.calls.get(request_id)) and not call.expired():
            call.reschedule(0)


class OneWayCalls:
    """Without sessions no client can be asked anything, so it takes every client's calls."""

    def __init__(self, server: GatewayServer, *, sessions: bool) -> None:
        self._server = server
        self._sessions: dict[str, _Session] = {}
        self._sessionless = {
            version: ServerRunner(server, Connection.from_envelope(version, None, None), None)
            for version in (() if sessions else HANDSHAKE_PROTOCOL_VERSIONS)
        }
        if sessions:
            # In place of the server's own handler, which this one calls.
            server.add_notification_handler("notifications/initialized", NotificationParams, self._accompany)
            server.add_notification_handler("notifications/cancelled", CancelledNotificationParams, self._cancel)

    async def serve(self, request: Request, body: bytes, send: Send) -> bool:
        """False if the request is left to the transport. Its body must have been read."""
        if (call := _call_in(request, body)) is None:
            return False
        version = request.headers.get("mcp-protocol-version")
        if version is not None and version not in HANDSHAKE_PROTOCOL_VERSIONS:
            return False
        if runner := self._sessionless.get(version or ""):
            await _answer(runner, call, ReplyStream(request, send, call.id, call.params), {})
            return True
        session_id = request.headers.get(SESSION_HEADER, "")
        if (session := self._sessions.get(session_id)) is None or session.caller != caller_of(request).name:
            return False
        settings = self._server.gateway.settings.mcp
        if (session.takes_forms and settings.elicit) or settings.wait_seconds > LONGEST_CALL_SECONDS:
            return False
        if time.monotonic() - session.seen_at > UNSEEN_SECONDS:
            session.seen_at = time.monotonic()
            return False
        await _answer(session.runner, call, ReplyStream(request, send, call.id, call.params, session_id), session.calls)
        return True

    async def _accompany(self, context: Context, params: NotificationParams) -> None:
        """Lasts as long as the session."""
        client, request = context.session.client_params, context.request
        session_id = request.headers.get(SESSION_HEADER) if request else None
        asking = client.capabilities.elicitation if client else None
        opens_links = asking is not None and asking.url is not None
        if not (client and request and session_id) or opens_links or session_id in self._sessions:
            return await self._server.changes.accompany(context, params)
        connection = Connection.from_envelope(context.protocol_version, client.client_info, client.capabilities)
        runner = ServerRunner(self._server, connection, None)
        session = self._sessions[session_id] = _Session(caller_of(request).name, runner, asking is not None)
        try:
            return await self._server.changes.accompany(context, params)
        finally:
            del self._sessions[session_id]
            for request_id in session.calls:
                session.end(request_id)

    async def _cancel(self, context: Context, params: CancelledNotificationParams) -> None:
        session = self._sessions.get(context.request.headers.get(SESSION_HEADER, "")) if context.request else None
        if session and params.request_id is not None:
            session.end(coerce_request_id(params.request_id))


def _call_in(request: Request, body: bytes) -> _Call | None:
    if request.method != "POST" or len(body) > LARGE or not all(check_accept_headers(request)):
        return None
    if request.headers.get("content-type", "").partition(";")[0] != "application/json":
        return None
    try:
        return _decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


async def _answer(
    runner: ServerRunner[Any], call: _Call, stream: ReplyStream, open_calls: dict[int | str, asyncio.Timeout]
) -> None:
    """A call that is canceled gets no response, as the protocol asks."""
    key, outcome = coerce_request_id(call.id), None
    with suppress(ClientDisconnect), stream.kept_alive():
        async with while_connected(stream.request.receive) as presence:
            open_calls[key] = presence
            try:
                outcome = {"result": await runner.on_request(stream, call.method, call.params)}
            except MCPError as failure:
                outcome = {"error": failure.error.model_dump(exclude_unset=True)}
            finally:
                if open_calls.get(key) is presence:
                    del open_calls[key]
    await stream.end(outcome)
