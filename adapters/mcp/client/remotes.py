"""The servers that this process has open: one for each version of a card, and each identity that calls it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from isthmus.adapters.http.access import Access
from isthmus.adapters.http.credentials import Credentials
from isthmus.adapters.mcp.client.card import McpCard
from isthmus.adapters.mcp.client.connector import Connector
from isthmus.adapters.mcp.client.remote import Remote
from isthmus.adapters.process.children import Children
from isthmus.gateway.agents.offers import Ability
from isthmus.gateway.background import BackgroundTasks
from isthmus.gateway.home.live import Home
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.signals import Listeners

IDLE_SECONDS = 300.0
"""How long a server stays open for one caller alone."""


@dataclass(eq=False)
class OpenRemote:
    """A server as one identity reaches it."""

    key: Hashable
    remote: Remote
    access: Access
    caller: str | None
    """None if all callers share it."""
    expiry: asyncio.TimerHandle | None = None


class Remotes:
    """Opens each server at its first use, and closes it when it is no longer needed."""

    def __init__(
        self, home: Home, credentials: Credentials, children: Children, listed: Callable[[McpCard, list[Ability]], None]
    ) -> None:
        self._listed = listed
        self._children = children
        self._home = home
        self._credentials = credentials
        self._open: dict[Hashable, OpenRemote] = {}
        self._closing = BackgroundTasks()
        self._listeners: Listeners[[]] = Listeners()
        self._subscriptions = [
            home.on_reload(lambda _: self._tidy(*self._open.values())),
            credentials.on_change(self._account_changed),
        ]

    def on_change(self, callback: Callable[[], None]) -> Callable[[], None]:
        return self._listeners.add(callback)

    async def find(self, card: McpCard, caller: Caller | None) -> OpenRemote:
        """Enter `using` before the next `await`. Raises `Stopped` if the caller has no credential for it."""
        identity = await self._credentials.identity(card, caller)
        key = (card.digest, identity)
        if key not in self._open:
            access = Access(self._credentials, card, caller)
            connect = Connector(card, self._home, access, self._children)
            remote = Remote(card, connect, self._listeners.tell, partial(self._listed, card))
            self._open[key] = OpenRemote(key, remote, access, caller.name if caller and identity else None)
        return self._open[key]

    @contextmanager
    def using(self, found: OpenRemote) -> Iterator[Remote]:
        found.remote.users += 1
        if found.expiry:
            found.expiry.cancel()
        try:
            yield found.remote
        finally:
            found.remote.users -= 1
            if found.caller and not found.remote.users:
                found.expiry = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._close, found)
            self._tidy(found)

    async def close(self) -> None:
        for unsubscribe in self._subscriptions:
            unsubscribe()
        for found in list(self._open.values()):
            self._close(found)
        await self._closing.finish()

    def _account_changed(self, caller: str, card: str) -> None:
        for found in list(self._open.values()):
            if (found.caller, found.remote.card.name) == (caller, card) and not found.remote.users:
                self._close(found)
        self._listeners.tell()

    def _tidy(self, *open_remotes: OpenRemote) -> None:
        for found in open_remotes:
            current = self._home.catalog.card(found.remote.card.name)
            if not found.remote.users and (current is None or current.digest != found.remote.card.digest):
                self._close(found)

    def _close(self, found: OpenRemote) -> None:
        if found.expiry:
            found.expiry.cancel()
        self._open.pop(found.key, None)
        for task in found.remote.close():
            self._closing.adopt(task)
