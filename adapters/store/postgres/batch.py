"""Many writes as one transaction, which takes all their locks first and in one order, so replicas cannot deadlock."""

from __future__ import annotations

import zlib
from typing import TYPE_CHECKING, Any

from isthmus.adapters.store.database import Row, Transaction, Write
from isthmus.adapters.store.postgres.backlog import Backlog, Group
from isthmus.adapters.store.postgres.connections import cause
from isthmus.adapters.store.postgres.fusing import fused
from isthmus.adapters.store.postgres.pooling import read_ahead

if TYPE_CHECKING:
    from isthmus.adapters.store.postgres.connections import Connection

LOCK_SPACE = 0x49737468
LOCKS = 4096
"""Names are hashed onto this many locks, which fit in the lock table of a server with default settings."""


class Batch:
    """Runs one transaction's writes."""

    def __init__(self, writes: list[Write]) -> None:
        self._writes = writes
        self.committing = False
        self.wrote = False

    async def run(self, connection: Connection) -> None:
        self._connection, self._backlog = connection, Backlog()
        self._fault: Exception | None = None
        keys = sorted({zlib.crc32(lock.encode()) % LOCKS for write in self._writes for lock in write.locks})
        await connection.execute(
            "BEGIN ISOLATION LEVEL READ COMMITTED;"
            f" SELECT count(pg_advisory_xact_lock({LOCK_SPACE}, key)) FROM unnest(ARRAY{keys}::int[]) AS key"
        )
        try:
            ahead = await read_ahead(connection.fetch, self._writes)
            for write in self._writes:
                await self._perform(write, ahead.get(id(write)))
            await self._send(self._backlog.groups)
        except Exception as error:
            if cause(error) is None:
                await connection.execute("ROLLBACK")
            raise
        self.committing = True
        await connection.execute("COMMIT")

    async def _perform(self, write: Write, ahead: list[Row] | None) -> None:
        locks: set[object] = {*write.locks, id(write)}

        async def rows(sql: str, *arguments: Any) -> list[Row]:
            if ahead is not None and write.reads and (sql, *arguments) == (write.reads[0].one, write.reads[1]):
                return ahead
            try:
                await self._send(self._backlog.take_before(sql, locks))
                return await self._connection.fetch(sql, *arguments)
            except Exception as error:
                self._fault = error
                raise

        transaction, write.error = Transaction(rows), None
        try:
            write.result = await write.work(transaction)
        except Exception as refusal:
            write.error = refusal
        else:
            for sql, arguments in transaction.statements:
                self._backlog.add(sql, arguments, locks)
        if self._fault:
            raise self._fault

    async def _send(self, groups: list[Group]) -> None:
        for sql, arguments in fused(groups):
            self.wrote = True
            if len(arguments) == 1:
                await self._connection.execute(sql, *arguments[0])
            else:
                await self._connection.executemany(sql, arguments)
