"""The PostgreSQL engine: one database for any number of replicas.

A batch is one transaction, which takes all its writes' locks first and in one order, so replicas cannot deadlock on
them. The server ends a transaction whose process has gone quiet, so a frozen replica cannot hold the others up.
"""

from __future__ import annotations

import asyncio
import logging
import zlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

import asyncpg

from adapters.store.backlog import Backlog, Group
from adapters.store.database import Database, Keyed, Row, Transaction, Write
from adapters.store.eviction import evicting
from adapters.store.pooling import Pooled, read_ahead
from gateway.background import regardless
from gateway.errors import Invalid, Unavailable

if TYPE_CHECKING:
    from asyncpg.pool import PoolConnectionProxy

    Connection = asyncpg.Connection[Any] | PoolConnectionProxy[Any]

log = logging.getLogger(__name__)
T = TypeVar("T")

READERS = 6
CONNECTING = 5.0
PATIENCE = 12.0
"""Seconds to wait for an answer. The server gives up on a statement a little sooner."""
BREATH = 0.02
"""The least time between two notifications from one process."""
CHANNEL = "isthmus"
LOCK_SPACE = 0x49737468
LOCKS = 4096
"""Names are hashed onto this many locks, which fit in the lock table of a server with default settings."""

# Every query is written for an index. Left free, the planner would keep the scan that it chose while a table was empty.
_SESSION = """
    SET statement_timeout = '10s'; SET idle_in_transaction_session_timeout = '1500ms';
    SET enable_seqscan = off; SET jit = off; SET client_min_messages = error;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""

# In our own words, by SQLSTATE: the server's and the driver's may quote the URL, and so a password that is mistyped.
_CAUSES = {
    "08": "the connection failed",
    "25006": "it is read-only",
    "25P03": "a transaction took too long",
    "28": "it refused the user name or password",
    "3D000": "the server has no database of that name",
    "3F000": "the user has no schema to create tables in",
    "40": "it is too busy",
    "42501": "the user lacks a privilege",
    "53100": "its disk is full",
    "53300": "it has too many connections",
    "53": "it is out of resources",
    "55P03": "it is too busy",
    "57014": "it is too busy",
    "57": "it is starting or shutting down",
    "58": "its files are failing",
    "XX": "it is failing",
}


def cause(error: Exception) -> str | None:
    """None if the fault is in the statement, not in the database or the way to it."""
    if isinstance(error, asyncpg.PostgresError):
        state = getattr(error, "sqlstate", "")
        return _CAUSES.get(state) or _CAUSES.get(state[:2])
    if isinstance(error, TimeoutError):
        return "it does not answer"
    if isinstance(error, OSError | asyncpg.InternalClientError | asyncpg.TargetServerAttributeNotMatched):
        return "it cannot be reached"
    if isinstance(error, asyncpg.InterfaceError) and ("closed" in str(error) or "released" in str(error)):
        return "the connection was lost"
    return None


def unavailable(error: Exception) -> Unavailable:
    log.debug("PostgreSQL: %s", type(error).__name__)
    return Unavailable(f"The gateway cannot use its database: {cause(error) or 'the connection failed'}.")


async def connect(dsn: str | None = None, **options: Any) -> asyncpg.Connection[Any]:
    options |= {"timeout": CONNECTING, "statement_cache_size": 512, "max_cached_statement_lifetime": 0}
    connection: asyncpg.Connection[Any] = await asyncpg.connect(
        dsn, server_settings={"application_name": "isthmus"}, **options
    )
    try:
        await connection.execute(_SESSION, timeout=CONNECTING)
    except BaseException:
        connection.terminate()
        raise
    return connection


async def _as_it_is(connection: Connection) -> None:
    """Nothing is left on a connection between uses, so the pool need not spend a round trip on resetting it."""


async def _pool(url: str, size: int) -> asyncpg.Pool[Any]:
    return await asyncpg.create_pool(url, min_size=0, max_size=size, connect=connect, reset=_as_it_is)


async def _using(pool: asyncpg.Pool[Any], use: Callable[[Connection], Awaitable[T]], again: Callable[[], bool]) -> T:
    """A connection can die unnoticed while it is idle, so what fails on one is tried on another if `again` allows."""
    for last in (False, True):
        try:
            connection = await pool.acquire(timeout=PATIENCE)
        except Exception as error:
            raise unavailable(error) from None
        try:
            async with asyncio.timeout(PATIENCE):
                return await use(connection)
        except Exception as error:
            if cause(error) is None:
                raise
            with suppress(asyncpg.InterfaceError):
                connection.terminate()
            if last or isinstance(error, TimeoutError | asyncpg.QueryCanceledError) or not again():
                raise unavailable(error) from None
        finally:
            with suppress(Exception):  # The pool has closed the connection, and the outcome stands.
                await pool.release(connection)
    raise AssertionError


class _Batch:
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
        for group in groups:
            self.wrote = True
            if group.arguments == [()]:
                await self._connection.execute(group.sql)
            else:
                await self._connection.executemany(group.sql, group.arguments)


class Postgres(Database):
    shared = True

    def __init__(self, url: str, writers: asyncpg.Pool[Any], readers: asyncpg.Pool[Any]) -> None:
        super().__init__()
        self._url = url
        self._writers = writers
        self._readers = readers
        self._pooled: dict[Keyed, Pooled] = {}
        self._news = asyncio.Event()
        self._closing = False
        self._herald = asyncio.create_task(self._exchange_news())

    @classmethod
    async def open(cls, url: str) -> Postgres:
        writers = await _pool(url, 1)
        try:
            await writers.release(await writers.acquire())
        except (ValueError, OverflowError, IndexError):
            raise Invalid(
                "The database's URL is malformed. Write postgresql://USER:PASSWORD@HOST:PORT/NAME, "
                "with any @, /, ? or # in the password percent-encoded."
            ) from None
        except Exception as error:
            raise unavailable(error) from None
        return cls(url, writers, await _pool(url, READERS))

    async def rows(self, sql: str, *arguments: Any) -> list[Row]:
        # Left to finish if its caller goes: the driver cancels a query by opening another connection.
        return await regardless(_using(self._readers, lambda each: each.fetch(sql, *arguments), lambda: True))

    scan = rows

    async def keyed(self, query: Keyed, key: str) -> list[Row]:
        if query not in self._pooled:
            self._pooled[query] = Pooled(self.rows, query)
        return await self._pooled[query].rows(key)

    async def has_table(self, name: str) -> bool:
        return bool((await self.rows("SELECT to_regclass($1) IS NOT NULL", name))[0][0])

    async def _commit(self, batch: list[Write]) -> None:
        attempt = _Batch(batch)
        with evicting(self, LOCK_SPACE):
            await _using(self._writers, attempt.run, lambda: not attempt.committing)
        if attempt.wrote:
            self._news.set()

    async def _exchange_news(self) -> None:
        """Notifies after commits rather than in them: the server flushes transactions that notify one at a time."""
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
                self._changed()

        connection.add_termination_listener(lambda _: self._news.set())
        async with asyncio.timeout(CONNECTING):
            await connection.execute("SET synchronous_commit = off")
            await connection.add_listener(CHANNEL, heard)
        # Others may have written while nobody listened.
        self._changed()
        while self._news.is_set() or not self._closing:
            await self._news.wait()
            self._news.clear()
            await connection.execute(f"NOTIFY {CHANNEL}", timeout=CONNECTING)
            await asyncio.sleep(0 if self._closing else BREATH)

    async def _disconnect(self) -> None:
        self._closing = True
        self._news.set()
        await asyncio.wait([self._herald], timeout=1)
        self._herald.cancel()
        self._writers.terminate()
        self._readers.terminate()
        await asyncio.wait([self._herald])
