"""The HTTP server's process: its socket, its start, and its orderly end."""

from __future__ import annotations

import asyncio
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from gateway.gateway import Gateway
from gateway.home.live import Home
from gateway.identity.callers import Caller
from isthmus.banner import banner
from isthmus.cli.terminal import fail, say
from isthmus.logs import start_logging
from isthmus.wiring.web import App


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        cause = (error.strerror or "it is not available").partition(" (")[0]
        fail(f"Cannot listen on {host}:{port}: {cause}. Choose another with --host or --port.")


class _Server(uvicorn.Server):
    def __init__(self, app: App, gateway: Gateway) -> None:
        super().__init__(
            uvicorn.Config(
                app,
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
        """Unlike uvicorn's own, it does not raise the signal again, which would end the process before the store."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.handle_exit)
        yield

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await asyncio.gather(self._gateway.wind_down(), super().shutdown(sockets))


async def run_server(home: Home, listener: socket.socket) -> None:
    start_logging(home)
    app = App(home)
    with listener:
        async with app.running() as parts:
            token = await parts.gateway.tokens.create(Caller("admin", admin=True), first=True)
            say(banner(parts.gateway, listener.getsockname()[:2], token))
            await _Server(app, parts.gateway).serve([listener])
