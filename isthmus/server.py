"""The HTTP server's process: its start and its orderly end."""

from __future__ import annotations

import asyncio
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn

from isthmus.adapters.http.heads import BoundedHeads
from isthmus.banner import banner
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.home.live import Home
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.identity.tokens import Tokens
from isthmus.logs import start_logging
from isthmus.terminal import say
from isthmus.wiring.web import App


class _Server(uvicorn.Server):
    """Uvicorn's server, which hands over the runs before it stops."""

    def __init__(self, app: App, gateway: Gateway) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                http=BoundedHeads,
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                server_header=False,
                timeout_keep_alive=75,
                timeout_graceful_shutdown=2,
            )
        )
        self._gateway = gateway

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Uvicorn's own raises the signal again afterwards, which would end the process before the store."""
        yield

    def stop(self, *_: object) -> None:
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await asyncio.gather(self._gateway.wind_down(), super().shutdown(sockets))


async def run_server(
    home: Home,
    listener: socket.socket,
    *,
    announces: bool = True,
    started: Callable[[Callable[[], None]], None] = lambda stop: None,
) -> None:
    """`started` is given a function that stops the server, from any thread."""
    start_logging(home)
    app = App(home)
    with listener:
        async with app.running() as parts:
            server = _Server(app, parts.gateway)
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, server.stop)
            if announces:
                say(banner(parts.gateway, listener.getsockname()[:2], await _first_token(parts.gateway.tokens)))
            started(server.stop)
            await server.serve([listener])


async def _first_token(tokens: Tokens) -> str | None:
    return None if await tokens.all() else await tokens.create(Caller("admin", admin=True), first=True)
