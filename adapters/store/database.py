"""What the queries ask of an engine, so that each is written once.

SQL is written as PostgreSQL has it (`$1`, `= ANY($1)`); the SQLite engine translates. A write is an async function of
a transaction. The engine runs many of them in one real transaction, and so with one flush to disk.
"""

from __future__ import annotations

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from isthmus.adapters.store.write_queue import WriteQueue
from isthmus.gateway.errors import Unavailable

log = logging.getLogger(__name__)
T = TypeVar("T")
Row = Any
Dialect = Literal["sqlite", "postgres"]
Statement = tuple[str, tuple[Any, ...]]

BATCH = 128
LARGE = 1_000_000
"""The bytes in a transaction, or in a row that is read, beyond which it is kept out of the others' way."""


class NoRoom(Unavailable):
    """The disk could not take a write. It may take a smaller one."""


class Keyed:
    """A query by one key, which an engine for which every query is a journey may make for many keys at once."""

    def __init__(self, table: str, key: str, columns: str) -> None:
        """Each row is the key, then `columns`."""
        self.one = f"SELECT {key}, {columns} FROM {table} WHERE {key} = $1"
        self.many = f"SELECT {key}, {columns} FROM {table} WHERE {key} = ANY($1)"


class Bulk(str):
    """A change to the rows that its first argument names, which such an engine may make for many at once."""

    many: str
    """The same, with an array, cast to its type, for each argument. With null for the arrays it must do nothing."""
    appends = False

    @classmethod
    def of(cls, one: str, many: str | None = None) -> Bulk:
        bulk = cls(one)
        bulk.many = many or one.replace("= $1", "= ANY($1::text[])")
        return bulk

    @classmethod
    def insert(cls, into: str, types: str, on_conflict: str = "") -> Bulk:
        """`types` has a word for each column."""
        columns = list(enumerate(types.split(), 1))
        values, arrays = ", ".join(f"${n}" for n, _ in columns), ", ".join(f"${n}::{kind}[]" for n, kind in columns)
        one = f"INSERT INTO {into} VALUES ({values}) {on_conflict}"
        bulk = cls.of(one, f"INSERT INTO {into} SELECT * FROM unnest({arrays}) {on_conflict}")
        bulk.appends = not on_conflict
        return bulk

    def takes(self, arguments: list[tuple[Any, ...]]) -> bool:
        """One statement cannot change a row twice."""
        return self.appends or len({each[0] for each in arguments}) == len(arguments)


@dataclass(frozen=True, slots=True)
class Guess:
    """What a write nearly always `reads`. An engine may act on it, and have the database check it while writing.

    Such a write may be run again after it was stored, and must then change nothing.
    """

    rows: tuple[Row, ...] = ()
    condition: str = ""
    """SQL that holds if many such guesses are right. It has an array, cast to its type, for each argument."""
    arguments: tuple[Any, ...] = ()


class Transaction:
    """One write's view of the database. It reads what earlier writes stored, but not what it has `put` itself.

    Since nothing is applied until the function returns, one that raises leaves no trace. It may be run again.
    """

    __slots__ = ("rows", "statements")

    def __init__(self, rows: Callable[..., Awaitable[list[Row]]]) -> None:
        self.rows = rows
        self.statements: list[Statement] = []

    def put(self, sql: str, *arguments: Any) -> None:
        self.statements.append((sql, arguments))


@dataclass(slots=True)
class Write:
    """One write that waits for its batch, and then its outcome."""

    work: Callable[[Transaction], Awaitable[Any]]
    locks: tuple[str, ...]
    outcome: asyncio.Future[Any]
    reads: tuple[Keyed, str] | None = None
    guess: Guess | None = None
    caller: str = ""
    size: int = 0
    result: Any = None
    error: Exception | None = None


class Database(ABC):
    """Every method raises `Unavailable` when the database is away, busy for too long or out of space."""

    dialect: Dialect
    """For the little that has to be written once for each engine."""
    shared: bool
    """Whether other machines may be using it."""
    writes_in_parallel = False
    """Whether a large write can have a transaction of its own, beside the others'."""

    def __init__(self) -> None:
        self._writes = WriteQueue[Write](self._settle, BATCH, LARGE)
        self._large_writes = WriteQueue[Write](self._settle, BATCH, LARGE)
        self._listeners: list[Callable[[], None]] = []
        self._failure: tuple[float, str] | None = None
        self._failing = False

    @abstractmethod
    async def rows(self, sql: str, *arguments: Any) -> list[Row]:
        """For a query that an index answers at once."""

    @abstractmethod
    async def scan(self, sql: str, *arguments: Any) -> list[Row]:
        """For a query that may take a while."""

    @abstractmethod
    async def has_table(self, name: str) -> bool: ...

    @abstractmethod
    async def _commit(self, batch: list[Write]) -> None:
        """Runs the writes in order in one transaction, setting each one's `result` or `error`."""

    @abstractmethod
    async def _disconnect(self) -> None: ...

    async def write(
        self,
        work: Callable[[Transaction], Awaitable[T]],
        *locks: str,
        reads: tuple[Keyed, str] | None = None,
        guess: Guess | None = None,
        caller: str = "",
        size: int = 0,
        can_wait: bool = False,
    ) -> T:
        """Returns once the write is durable. It goes ahead even if the caller is canceled.

        Writes that share a lock never overlap, in any process. Writes that share none must not depend on each other.
        `reads` is a hint: `work` will make that query, for a key that is one of `locks`. So is `size`, the bytes
        that it will store. When writes have to wait, each `caller` has its turn. On a busy store, one that `can_wait`
        is held back for a few milliseconds, to share its commit.
        """
        write = Write(work, locks, asyncio.get_running_loop().create_future(), reads, guess, caller, size)
        (self._large_writes if size > LARGE and self.writes_in_parallel else self._writes).add(write, can_wait=can_wait)
        result: T = await write.outcome
        return result

    async def keyed(self, query: Keyed, key: str) -> list[Row]:
        return await self.rows(query.one, key)

    async def execute(self, sql: str, *arguments: Any, lock: str | None = None) -> None:
        async def work(transaction: Transaction) -> None:
            transaction.put(sql, *arguments)

        await self.write(work, *([lock] if lock else []))

    def on_change(self, callback: Callable[[], None]) -> None:
        """`callback` runs soon after another process has written."""
        self._listeners.append(callback)

    def failure_within(self, seconds: float) -> str | None:
        """Why a write could not be stored, if that happened so lately."""
        return self._failure[1] if self._failure and time.monotonic() - self._failure[0] < seconds else None

    async def close(self) -> None:
        await self._writes.close()
        await self._large_writes.close()
        await self._disconnect()

    def _changed(self) -> None:
        for listener in self._listeners:
            listener()

    async def _settle(self, batch: list[Write]) -> None:
        try:
            await self._commit(batch)
        except Exception as error:
            if len(batch) > 1 and (isinstance(error, NoRoom) or not isinstance(error, Unavailable)):
                # One statement was bad, or too large. The others must not suffer for it.
                for write in batch:
                    await self._settle([write])
                return
            for write in batch:
                write.error = error
            if isinstance(error, Unavailable):
                if not self._failing:
                    log.warning("%s", error)
                self._failure, self._failing = (time.monotonic(), str(error)), True
        else:
            # A disk that is nearly full takes some writes and not others.
            if self._failing and not self.failure_within(1):
                self._failing = False
                log.info("The database can be written again.")
        for write in batch:
            if write.outcome.done():
                continue
            if write.error:
                write.outcome.set_exception(write.error)
            else:
                write.outcome.set_result(write.result)
