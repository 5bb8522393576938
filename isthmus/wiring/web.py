"""The gateway as an ASGI application."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from adapters.http.approvals import approvals_site
from adapters.http.bodies import json_response, refusal_response
from gateway.errors import Refusal, Unavailable
from gateway.home.live import Home
from isthmus.wiring import a2a_server, console, mcp_server, observing, upkeep
from isthmus.wiring.core import assembled
from isthmus.wiring.identity import Identity
from isthmus.wiring.parts import Parts

log = logging.getLogger(__name__)


class App:
    """It starts with its ASGI lifespan. Mounted inside another application, which gives it none, enter `running()`."""

    def __init__(self, home: Home) -> None:
        self.routes: list[Route] = []
        self._home = home
        self._serve: ASGIApp | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Parts]:
        async with AsyncExitStack() as stack:
            parts = await stack.enter_async_context(assembled(self._home))
            identity = Identity(parts)
            sites = [
                mcp_server.site(parts),
                a2a_server.site(parts),
                identity.site,
                console.site(parts, identity),
                observing.site(parts),
                upkeep.site(parts),
                approvals_site(parts.gateway),
            ]
            for site in sites:
                await stack.enter_async_context(site.running())
            self.routes = [route for site in sites for route in site.routes]
            self._serve = identity.guarded(Router(self.routes, redirect_slashes=False), self.routes)
            try:
                yield parts
            finally:
                self._serve = None
                await parts.gateway.wind_down()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await Router(lifespan=lambda _: self._lifespan())(scope, receive, send)
        elif scope["type"] == "http":
            await self._answer(scope, receive, send)
        else:
            await send({"type": "websocket.close"})

    @asynccontextmanager
    async def _lifespan(self) -> AsyncIterator[None]:
        async with self.running():
            yield

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Whatever a route lets through becomes a plain JSON error, never a traceback."""
        started = False

        async def noting(message: Message) -> None:
            nonlocal started
            started = True
            await send(message)

        # With this set, the router raises its 404s and 405s rather than answering in plain text.
        scope["app"] = self
        try:
            if self._serve is None:
                raise Unavailable("The gateway is not running.")
            await self._serve(scope, receive, noting)
        except ClientDisconnect:
            return
        except Exception as error:
            response = _response(error)
            if not started:
                await response(scope, receive, send)


def _response(error: Exception) -> Response:
    if isinstance(error, Refusal):
        return refusal_response(error)
    if isinstance(error, HTTPException):
        status, text, headers = error.status_code, f"{error.detail}.", error.headers
    else:
        log.error("A request failed", exc_info=error)
        status, text, headers = 500, "The gateway failed. Its log has the cause.", None
    return json_response({"error": {"code": status, "message": text}}, status, headers)
