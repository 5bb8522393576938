"""The HTTP server's process: its start and its orderly end."""

from __future__ import annotations

import asyncio
import gc
import signal
import socket
from collections.abc import Callable

from isthmus.adapters.http.embedded_server import EmbeddedServer
from isthmus.banner import banner, local_url
from isthmus.gateway.background import meanwhile
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.home.live import Home
from isthmus.gateway.identity.callers import Caller
from isthmus.logs import start_logging
from isthmus.open_files import allow_streams
from isthmus.terminal import say
from isthmus.wiring.notifications import served_at
from isthmus.wiring.web import App


class _Server(EmbeddedServer):
    """The server, which hands over the runs before it stops."""

    def __init__(self, app: App, gateway: Gateway) -> None:
        super().__init__(app)
        self._gateway = gateway
        self._loop = asyncio.get_running_loop()
        self._hurried = asyncio.Event()

    def interrupt(self, *_: object) -> None:
        """A second Ctrl-C does not wait for calls in flight."""
        if self.should_exit:
            self._loop.call_soon_threadsafe(self._hurried.set)
        self.stop()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Connections are refused from now on, so that a load balancer sends them to another replica.
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.shutdown()
        async with meanwhile(self._hurry()):
            await self._gateway.wind_down(self._gateway.settings.shutdown_seconds)
        await super().shutdown(sockets)

    async def _hurry(self) -> None:
        await self._hurried.wait()
        await self._gateway.wind_down()


async def run_server(
    home: Home,
    listener: socket.socket,
    *,
    announces: bool = True,
    started: Callable[[Callable[[], None]], None] = lambda stop: None,
) -> None:
    """`started` is given a function that stops the server, from any thread."""
    start_logging(home)
    allow_streams(home.catalog.settings.limits.open_streams, warns=announces)
    app = App(home)
    with listener:
        async with app.running() as parts:
            await served_at(parts, local_url(listener.getsockname()[:2]))
            server = _Server(app, parts.gateway)
            signal.signal(signal.SIGINT, server.interrupt)
            signal.signal(signal.SIGTERM, server.stop)
            if announces:
                await _announce(parts.gateway, listener.getsockname()[:2])
            started(server.stop)
            gc.freeze()  # What is loaded by now stays, so the collector need not go through it again.
            await server.serve([listener])


async def _announce(gateway: Gateway, address: tuple[str, int]) -> None:
    tokens = await gateway.tokens.all()
    first = None if tokens else await gateway.tokens.create(Caller("admin", admin=True), first=True)
    # With no tokens, the first has just been made, here or by another replica.
    has_admin = not tokens or any(token.caller.admin and token.status == "active" for token in tokens)
    say(banner(gateway, address, first, has_admin=has_admin))
