"""The model endpoint on a port of this process's own, for the agents that it runs itself.

`isthmus mcp` and `isthmus run` have no other port, and that of `isthmus serve` may lead to another worker.
"""

from __future__ import annotations

import asyncio
import contextvars
import socket
from collections.abc import Callable

from starlette.types import ASGIApp

from isthmus.adapters.proxy.keys import LocalKeys
from isthmus.gateway.models.local_endpoint import LocalKey


class Loopback:
    """The core's `LocalEndpoint`. It costs nothing until an agent needs it."""

    def __init__(self, application: Callable[[LocalKeys], ASGIApp]) -> None:
        self._application = application
        self._keys = LocalKeys()
        self._url: str | None = None
        self._stop: Callable[[], None] | None = None
        self._serving: asyncio.Task[None] | None = None

    @property
    def url(self) -> str:
        if self._url is None:
            from isthmus.adapters.http.embedded_server import EmbeddedServer

            listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
            server = EmbeddedServer(self._application(self._keys))
            self._url, self._stop = f"http://127.0.0.1:{listener.getsockname()[1]}", server.stop
            # A fresh context, or every call would seem to be part of the task that came first.
            self._serving = asyncio.create_task(server.serve([listener]), context=contextvars.Context())
        return self._url

    def issue(self) -> LocalKey:
        return self._keys.issue()

    def revoke(self, key: LocalKey) -> None:
        self._keys.revoke(key)

    async def close(self) -> None:
        if self._serving and self._stop:
            self._stop()
            await self._serving
