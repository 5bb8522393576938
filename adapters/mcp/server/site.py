"""`/mcp`. The SDK takes a second to import and tens of megabytes to hold, so the first request brings it in."""

from __future__ import annotations

import asyncio
import importlib
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from isthmus.adapters.http.site import Site
from isthmus.gateway.errors import Unavailable
from isthmus.gateway.gateway import Gateway

if TYPE_CHECKING:
    from isthmus.adapters.mcp.server.server import Subscribe

log = logging.getLogger(__name__)


class _LazyEndpoint:
    """Starts the real endpoint at the first request."""

    def __init__(self, gateway: Gateway, state_key: bytes, sources: Sequence[Subscribe], sessions: bool) -> None:
        self._gateway = gateway
        self._state_key = state_key
        self._sources = sources
        self._sessions = sessions
        self._loader: asyncio.Task[None] | None = None
        self._tried = asyncio.Event()
        self._endpoint: ASGIApp | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            if self._loader:
                if not self._gateway.wound_down.is_set():
                    self._loader.cancel()
                await asyncio.wait([self._loader])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._loader = self._loader or asyncio.create_task(self._keep())
        await self._tried.wait()
        if self._endpoint is None:
            raise Unavailable("The gateway is not serving MCP now.")
        await self._endpoint(scope, receive, send)

    async def _keep(self) -> None:
        """The SDK's sessions must begin and end in one task, which outlasts the request that first needed them."""
        try:
            await asyncio.to_thread(importlib.import_module, "isthmus.adapters.mcp.server.endpoint")
            from isthmus.adapters.mcp.server.endpoint import Endpoint
            from isthmus.adapters.mcp.server.server import GatewayServer

            server = GatewayServer(self._gateway, self._state_key, sessions=self._sessions)
            endpoint = Endpoint(server, sessions=self._sessions)
            with server.announcing(*self._sources):
                async with endpoint.running():
                    self._endpoint = endpoint
                    self._tried.set()
                    await self._gateway.wound_down.wait()
                    self._endpoint = None
        except Exception:
            log.exception("MCP cannot be served")
        finally:
            self._endpoint = None
            self._tried.set()


def mcp_site(gateway: Gateway, state_key: bytes, sources: Sequence[Subscribe], *, sessions: bool) -> Site:
    """`sessions` must be false where a client's next request may reach another process."""
    endpoint = _LazyEndpoint(gateway, state_key, sources, sessions)
    return Site([Route("/mcp", endpoint), Route("/mcp/", endpoint)], endpoint.running)
