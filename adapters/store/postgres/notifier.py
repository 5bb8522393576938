"""Telling other processes that this one has written, and hearing the same from them.

It notifies after commits rather than in them: the server flushes transactions that notify one at a time.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from typing import Any

import asyncpg

from isthmus.adapters.store.postgres.connections import CONNECTING, connect
from isthmus.adapters.store.postgres.url import DatabaseUrl
from isthmus.gateway.background import cancel_and_wait

log = logging.getLogger(__name__)

MIN_INTERVAL = 0.02
"""The least time between two notifications from one process."""
CHANNEL = "isthmus"


class ChangeNotifier:
    """Sends `NOTIFY` and listens for it, on a connection of its own."""

    def __init__(self, url: DatabaseUrl, on_news: Callable[[], None]) -> None:
        self._url = url
        self._on_news = on_news
        self._news = asyncio.Event()
        self._closing = False
        self._task = asyncio.create_task(self._exchange())

    def announce(self) -> None:
        self._news.set()

    async def close(self) -> None:
        """The last write is still announced, if the server answers in time."""
        self._closing = True
        self._news.set()
        await asyncio.wait([self._task], timeout=1)
        await cancel_and_wait(self._task)

    async def _exchange(self) -> None:
        while not self._closing:
            try:
                connection = await connect(self._url)
                try:
                    await self._exchange_on(connection)
                finally:
                    connection.terminate()
            except Exception as error:
                log.debug("PostgreSQL notifications: %s", type(error).__name__)
                await asyncio.sleep(0 if self._closing else 0.25)

    async def _exchange_on(self, connection: asyncpg.Connection[Any]) -> None:
        own = connection.get_server_pid()

        def heard(_: object, sender: int, channel: str, payload: object) -> None:
            if sender != own:
                self._on_news()

        connection.add_termination_listener(lambda _: self._news.set())
        async with asyncio.timeout(CONNECTING):
            await connection.execute("SET synchronous_commit = off")
            await connection.add_listener(CHANNEL, heard)
        # Others may have written while nobody listened.
        self._on_news()
        while self._news.is_set() or not self._closing:
            await self._news.wait()
            self._news.clear()
            await connection.execute(f"NOTIFY {CHANNEL}", timeout=CONNECTING)
            await asyncio.sleep(0 if self._closing else MIN_INTERVAL)
