"""The gateway as an ASGI application."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from isthmus.adapters.console.site import console_site
from isthmus.adapters.http.answering import Answering
from isthmus.adapters.operations.site import operations_site
from isthmus.gateway.errors import Unavailable
from isthmus.gateway.home.live import Home
from isthmus.wiring import a2a_server, health, mcp_server, observing, registrations
from isthmus.wiring.core import assembled
from isthmus.wiring.identity import Identity
from isthmus.wiring.parts import Parts
from isthmus.wiring.receipts import receipts


class App:
    """It starts with its ASGI lifespan. Mounted inside another application, which gives it none, enter `running()`."""

    def __init__(self, home: Home) -> None:
        self.routes: list[Route] = []
        self._home = home
        self._serve: ASGIApp | None = None
        self._answer = Answering(self._unless_stopped)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Parts]:
        async with AsyncExitStack() as stack:
            parts = await stack.enter_async_context(assembled(self._home))
            identity = Identity(parts)
            sites = [
                mcp_server.site(parts),
                a2a_server.site(parts),
                identity.site,
                console_site(parts.gateway, identity.console),
                observing.site(parts),
                health.site(parts),
                registrations.site(parts),
                operations_site(parts.gateway, identity.stores, receipts(parts), parts.accounts.keys),
                parts.models.site(),
            ]
            for site in sites:
                await stack.enter_async_context(site.running())
            self.routes = [route for site in sites for route in site.routes]
            # Errors are made into answers inside the gate too, so that they get its CORS headers.
            self._serve = identity.guarded(Answering(Router(self.routes, redirect_slashes=False)), self.routes)
            try:
                yield parts
            finally:
                self._serve = None
                await parts.gateway.wind_down(parts.gateway.settings.shutdown_seconds)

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

    async def _unless_stopped(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._serve is None:
            raise Unavailable("The gateway is not running.")
        # With this set, the router raises its 404s and 405s rather than answering in plain text.
        scope["app"] = self
        await self._serve(scope, receive, send)
