"""Many writes as one transaction."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from isthmus.adapters.store.database import Row, Transaction, Write
from isthmus.adapters.store.postgres.backlog import Backlog, Group
from isthmus.adapters.store.postgres.connections import cause
from isthmus.adapters.store.postgres.fusing import fused
from isthmus.adapters.store.postgres.guessing import stored_by_guessing
from isthmus.adapters.store.postgres.locks import lock_keys, locking
from isthmus.adapters.store.postgres.pooling import read_ahead

if TYPE_CHECKING:
    from isthmus.adapters.store.postgres.connections import Connection


class Batch:
    """Runs one transaction's writes."""

    def __init__(self, writes: list[Write]) -> None:
        self._writes = writes
        self._guessing = all(write.guess for write in writes)
        self.committing = False
        self.wrote = False

    async def run(self, connection: Connection) -> None:
        if self._guessing:
            # Only once, since after a lost connection it is not known whether that was stored.
            self._guessing, self.wrote = False, True
            if await stored_by_guessing(connection, self._writes):
                return
        self._connection, self._backlog = connection, Backlog()
        self._fault: Exception | None = None
        await connection.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {locking(f'ARRAY{lock_keys(self._writes)}')}")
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
