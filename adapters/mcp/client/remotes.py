"""The servers that this process has open: one for each version of a card, for as long as it is current or in use."""

from __future__ import annotations

import asyncio
import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.credentials import Credentials
from isthmus.adapters.mcp.client.card import McpCard
from isthmus.adapters.mcp.client.outcomes import About
from isthmus.adapters.mcp.client.remote import Remote
from isthmus.gateway.background import BackgroundTasks
from isthmus.gateway.home.live import Home
from isthmus.gateway.signals import Listeners

if TYPE_CHECKING:
    from isthmus.adapters.mcp.client.connection import Connection


class Remotes:
    """Opens each server at its first use, and closes it when it is no longer needed."""

    def __init__(self, home: Home, credentials: Credentials) -> None:
        self._home = home
        self._credentials = credentials
        self._outbound = Outbound()
        self._remotes: dict[str, Remote] = {}
        self._closing = BackgroundTasks()
        self._listeners: Listeners[[]] = Listeners()
        self._unsubscribe = home.on_reload(lambda _: self._tidy(*self._remotes.values()))

    def on_change(self, callback: Callable[[], None]) -> Callable[[], None]:
        return self._listeners.add(callback)

    @contextmanager
    def using(self, card: McpCard) -> Iterator[Remote]:
        if (remote := self._remotes.get(card.digest)) is None:
            remote = self._remotes[card.digest] = Remote(card, self._connect, self._listeners.tell)
        remote.users += 1
        try:
            yield remote
        finally:
            remote.users -= 1
            self._tidy(remote)

    async def close(self) -> None:
        self._unsubscribe()
        for remote in list(self._remotes.values()):
            self._close(remote)
        await self._closing.finish()
        await self._outbound.close()

    def _tidy(self, *remotes: Remote) -> None:
        for remote in remotes:
            current = self._home.catalog.card(remote.card.name)
            if not remote.users and (current is None or current.digest != remote.card.digest):
                self._close(remote)

    def _close(self, remote: Remote) -> None:
        self._remotes.pop(remote.card.digest, None)
        for task in remote.close():
            self._closing.adopt(task)

    async def _connect(
        self, card: McpCard, on_tools: Callable[[About], None], on_loose: Callable[[set[str]], None]
    ) -> Connection:
        # In a thread, since the SDK takes a second to import and leases must be kept meanwhile.
        await asyncio.to_thread(importlib.import_module, "isthmus.adapters.mcp.client.connection")
        from isthmus.adapters.mcp.client.connection import Connection
        from isthmus.adapters.mcp.client.http import endpoint
        from isthmus.adapters.mcp.client.stdio import child

        if card.command:
            return Connection(card.name, lambda ended: child(card, self._home, ended), on_tools, on_loose)
        transport = endpoint(card, self._home, self._outbound, self._credentials)
        return Connection(card.name, lambda _: transport, on_tools, on_loose)
