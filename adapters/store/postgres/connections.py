"""Connections to the server, and what to say and do when one fails."""

from __future__ import annotations

import asyncio
import logging
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

import asyncpg

from isthmus.adapters.store.database import NoRoom
from isthmus.adapters.store.postgres.url import MALFORMED, DatabaseUrl
from isthmus.gateway.errors import Invalid, Refusal, Unavailable

if TYPE_CHECKING:
    from asyncpg.pool import PoolConnectionProxy

    Connection = asyncpg.Connection[Any] | PoolConnectionProxy[Any]

log = logging.getLogger(__name__)
T = TypeVar("T")

CONNECTING = 5.0
PATIENCE = 12.0
"""Seconds to wait for an answer. The server gives up on a statement a little sooner."""

# The server ends a transaction whose process has gone quiet, so a frozen replica cannot hold the others up.
# Every query is written for an index. Left free, the planner would keep the scan that it chose while a table was empty.
_SESSION = """
    SET statement_timeout = '10s'; SET idle_in_transaction_session_timeout = '1500ms';
    SET enable_seqscan = off; SET jit = off; SET client_min_messages = error;
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""

# In our own words, by SQLSTATE: the server's and the driver's may quote the URL, and so a password that is mistyped.
_CAUSES = {
    "08": "the connection failed",
    "25006": "it is read-only",
    "25P03": "a transaction took too long",
    "28000": "it does not admit this user from this address, or not with this sslmode",
    "28": "it refused the user name or password, which is in its URL or in PGPASSWORD",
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
_WRONG_HOST = (62, 64)
"""OpenSSL's codes for a certificate that names another host, or another address."""


def cause(error: Exception) -> str | None:
    """None if the fault is in the statement, not in the database or the way to it."""
    if isinstance(error, asyncpg.PostgresError):
        state = getattr(error, "sqlstate", "")
        return _CAUSES.get(state) or _CAUSES.get(state[:2])
    if isinstance(error, TimeoutError):
        return "it does not answer"
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code in _WRONG_HOST:
            return "its certificate is for another host than the one in its URL"
        return f"its certificate is not trusted ({error.verify_message}). Name its authority's file in sslrootcert"
    if isinstance(error, ssl.SSLError):
        return "TLS failed. Check sslmode, and the files in sslrootcert, sslcert and sslkey"
    if isinstance(error, ConnectionError) and "rejected SSL upgrade" in str(error):
        return "it does not offer TLS, which sslmode asks for"
    if isinstance(error, OSError | asyncpg.InternalClientError | asyncpg.TargetServerAttributeNotMatched):
        return "it cannot be reached"
    if isinstance(error, asyncpg.InterfaceError) and ("closed" in str(error) or "released" in str(error)):
        return "the connection was lost"
    return None


def unavailable(error: Exception) -> Unavailable:
    log.debug("PostgreSQL: %s", type(error).__name__)
    refusal = NoRoom if isinstance(error, asyncpg.DiskFullError) else Unavailable
    return refusal(f"The gateway cannot use its database: {cause(error) or 'the connection failed'}.")


def first_failure(url: DatabaseUrl, error: Exception) -> Refusal:
    """Why the first connection could not be made, which may be the fault of the URL."""
    if isinstance(error, ValueError | OverflowError | IndexError) and not isinstance(error, ssl.SSLError):
        return Invalid(MALFORMED)
    if isinstance(error, asyncpg.PostgresError) and "parameter" in str(error):
        for name in url.parameters:
            # The server puts the name in quotes, and PgBouncer after a colon.
            if f'parameter "{name}"' in str(error) or f"parameter: {name}" in str(error):
                return Invalid(f'The database does not take the parameter "{name}" as its URL gives it. Remove it.')
    return unavailable(error)


async def connect(url: DatabaseUrl, **options: Any) -> asyncpg.Connection[Any]:
    options |= {"statement_cache_size": 512, "max_cached_statement_lifetime": 0}
    connection: asyncpg.Connection[Any] = await asyncpg.connect(
        url.dsn,
        ssl=url.tls,
        timeout=url.connect_timeout or CONNECTING,
        server_settings={"application_name": "isthmus"},
        **options,
    )
    try:
        await connection.execute(_SESSION, timeout=CONNECTING)
    except BaseException:
        connection.terminate()
        raise
    return connection


async def _as_it_is(connection: Connection) -> None:
    """Nothing is left on a connection between uses, so the pool need not spend a round trip on resetting it."""


async def new_pool(url: DatabaseUrl, size: int) -> asyncpg.Pool[Any]:
    async def connect_to_url(dsn: str | None = None, **options: Any) -> asyncpg.Connection[Any]:
        return await connect(url, **options)

    return await asyncpg.create_pool(min_size=0, max_size=size, connect=connect_to_url, reset=_as_it_is)


async def using(pool: asyncpg.Pool[Any], use: Callable[[Connection], Awaitable[T]], again: Callable[[], bool]) -> T:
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
