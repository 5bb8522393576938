"""A server on a port of this process's own. `isthmus mcp` and `isthmus run` have no other."""

from __future__ import annotations

import asyncio
import contextvars
import socket
from collections.abc import Callable

from starlette.types import ASGIApp


class LoopbackServer:
    """It costs nothing until its address is first asked for."""

    def __init__(self, application: Callable[[], ASGIApp], port: int = 0) -> None:
        """If `port` is taken, any other will do."""
        self._application = application
        self._port = port
        self._url: str | None = None
        self._stop: Callable[[], None] | None = None
        self._serving: asyncio.Task[None] | None = None

    @property
    def url(self) -> str:
        if self._url is None:
            from isthmus.adapters.http.embedded_server import EmbeddedServer

            try:
                listener = socket.create_server(("127.0.0.1", self._port), backlog=1024)
            except OSError:
                listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
            server = EmbeddedServer(self._application())
            self._url, self._stop = f"http://127.0.0.1:{listener.getsockname()[1]}", server.stop
            # A fresh context, or every request would seem to be part of the task that came first.
            self._serving = asyncio.create_task(server.serve([listener]), context=contextvars.Context())
        return self._url

    async def close(self) -> None:
        if self._serving and self._stop:
            self._stop()
            await self._serving
