"""The SDK's streamable HTTP transport, with the gateway's callers, limits and shutdown."""

from __future__ import annotations

import asyncio
import secrets
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.context import CallNext, HandlerResult
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from mcp_types import CONNECTION_CLOSED, INVALID_REQUEST
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from sse_starlette.sse import AppStatus
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from isthmus.adapters.http.bodies import json_response
from isthmus.adapters.http.site import caller_of
from isthmus.adapters.mcp.server.apps import APPS_SESSION, SESSION_HEADER, opens_with_apps
from isthmus.adapters.mcp.server.exchange import Context
from isthmus.adapters.mcp.server.one_way_calls import OneWayCalls
from isthmus.adapters.mcp.server.server import GatewayServer
from isthmus.gateway.errors import TooLarge

_LAST_WORDS_SECONDS = 1
_CONNECTED = "mcp.connected"


class Endpoint:
    """The ASGI application behind `/mcp`."""

    def __init__(self, server: GatewayServer, *, sessions: bool) -> None:
        self._server = server
        self._transport = StreamableHTTPSessionManager(
            server, stateless=not sessions, max_request_body_size=sys.maxsize
        )
        self._sessions = sessions
        self._one_way = OneWayCalls(server, sessions=sessions)
        self._posts = 0
        server.middleware.append(_while_connected)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # Left on, it cuts the older revision's streams at the signal, before open calls can give out their task ids.
        AppStatus.enable_automatic_graceful_drain = False
        async with self._transport.run():
            yield
            self._server.changes.close()
            with suppress(TimeoutError):
                async with asyncio.timeout(_LAST_WORDS_SECONDS):
                    while self._posts:
                        await asyncio.sleep(0.01)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            body = await request.body()
        except TooLarge as refusal:
            reply = {"jsonrpc": "2.0", "id": None, "error": {"code": INVALID_REQUEST, "message": str(refusal)}}
            return await json_response(reply, 413)(scope, receive, send)
        self._posts += (posted := request.method == "POST")
        try:
            if request.headers.get("mcp-protocol-version") in MODERN_PROTOCOL_VERSIONS:
                await self._transport.handle_request(scope, _again(body, receive), send)
            elif not await self._one_way.serve(request, body, send):
                await self._serve_older(request, body, send)
        finally:
            self._posts -= posted
        return None

    async def _serve_older(self, request: Request, body: bytes, send: Send) -> None:
        scope = request.scope
        # The SDK keeps a session for the user that opened it.
        scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=caller_of(request).name, scopes=[]))
        scope[_CONNECTED] = connected = anyio.CancelScope()
        if not self._sessions and opens_with_apps(body):
            send = _naming_apps_session(send)
        try:
            await self._transport.handle_request(scope, _again(body, request.receive), send)
        finally:
            connected.cancel()


def _again(body: bytes, receive: Receive) -> Receive:
    """A `receive` that first gives the body that has been read."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    return again


def _naming_apps_session(send: Send) -> Send:
    header = (SESSION_HEADER.encode(), f"{APPS_SESSION}{secrets.token_hex(16)}".encode())

    async def named(message: Message) -> None:
        if message["type"] == "http.response.start":
            message = {**message, "headers": [*message["headers"], header]}
        await send(message)

    return named


async def _while_connected(ctx: Context, call_next: CallNext) -> HandlerResult:
    """In the older revision the SDK lets a call outlive its stream, though its result can then reach nobody."""
    if ctx.method != "tools/call" or ctx.request is None or (connected := ctx.request.scope.get(_CONNECTED)) is None:
        return await call_next(ctx)
    with connected:
        return await call_next(ctx)
    raise MCPError(CONNECTION_CLOSED, "The client closed the connection.")
