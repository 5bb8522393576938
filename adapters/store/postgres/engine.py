"""`Database` on PostgreSQL: one connection writes, another takes large writes, a few read, and one carries news."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

import asyncpg

from isthmus.adapters.store.database import LARGE, Database, Keyed, Row, Write
from isthmus.adapters.store.postgres.batch import Batch
from isthmus.adapters.store.postgres.connections import first_failure, new_pool, using
from isthmus.adapters.store.postgres.eviction import evicting
from isthmus.adapters.store.postgres.locks import LOCK_SPACE
from isthmus.adapters.store.postgres.notifier import ChangeNotifier
from isthmus.adapters.store.postgres.pooling import Pooled
from isthmus.adapters.store.postgres.url import DatabaseUrl
from isthmus.gateway.background import shielded

if TYPE_CHECKING:
    Pool = asyncpg.Pool[Any]

READERS = 6
SCANNERS = 3
"""How many of the readers slow queries may take."""


class Postgres(Database):
    """The `Database` on a PostgreSQL server."""

    dialect = "postgres"
    shared = True
    writes_in_parallel = True

    def __init__(self, url: DatabaseUrl, writers: Pool, large_writers: Pool, readers: Pool) -> None:
        super().__init__()
        self._writers = writers
        self._large_writers = large_writers
        self._readers = readers
        self._scanning = asyncio.Semaphore(SCANNERS)
        self._pooled: dict[Keyed, Pooled] = {}
        self._notifier = ChangeNotifier(url, self._changed)

    @classmethod
    async def open(cls, text: str) -> Postgres:
        url = DatabaseUrl.read(text)
        writers = await new_pool(url, 1)
        try:
            await writers.release(await writers.acquire())
        except Exception as error:
            raise first_failure(url, error) from None
        return cls(url, writers, await new_pool(url, 1), await new_pool(url, READERS))

    async def rows(self, sql: str, *arguments: Any) -> list[Row]:
        # Left to finish if its caller goes: the driver cancels a query by opening another connection.
        return await shielded(using(self._readers, lambda each: each.fetch(sql, *arguments), lambda: True))

    async def scan(self, sql: str, *arguments: Any) -> list[Row]:
        async def read() -> list[Row]:
            try:
                return await self.rows(sql, *arguments)
            finally:
                self._scanning.release()

        await self._scanning.acquire()
        return await shielded(read())

    async def keyed(self, query: Keyed, key: str) -> list[Row]:
        if query not in self._pooled:
            self._pooled[query] = Pooled(self.rows, query)
        return await self._pooled[query].rows(key)

    async def has_table(self, name: str) -> bool:
        return bool((await self.rows("SELECT to_regclass($1) IS NOT NULL", name))[0][0])

    async def _commit(self, batch: list[Write]) -> None:
        attempt, pool = Batch(batch), self._large_writers if batch[0].size > LARGE else self._writers
        with evicting(self, LOCK_SPACE):
            await using(pool, attempt.run, lambda: not attempt.committing)
        if attempt.wrote:
            self._notifier.announce()

    async def _disconnect(self) -> None:
        self._writers.terminate()
        self._large_writers.terminate()
        self._readers.terminate()
        await self._notifier.close()
