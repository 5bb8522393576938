"""Rewriting PostgreSQL's tables and indexes, so that no deleted row is left in their files."""

from __future__ import annotations

import asyncio
from typing import Any

import asyncpg

from isthmus.adapters.store.erasure.tables import ERASED
from isthmus.adapters.store.postgres.connections import cause, connect, unavailable
from isthmus.adapters.store.postgres.url import DatabaseUrl
from isthmus.gateway.errors import Unavailable

PATIENCE = 5
"""Seconds to wait for a table, or for transactions that can still see the deleted rows."""
_RETRY = 0.05

_FILE = "SELECT pg_relation_filenode($1::text::regclass)"
_OLDER_TRANSACTIONS = """
    SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()
    AND backend_type IS DISTINCT FROM 'autovacuum worker'
    AND greatest(age(backend_xmin), age(backend_xid)) > age($1::text::xid8::xid)
"""


async def rewrite(url: str) -> None:
    """One table at a time. Whoever needs that table waits meanwhile."""
    try:
        connection = await connect(DatabaseUrl.read(url))
        try:
            await connection.execute(f"SET statement_timeout = 0; SET lock_timeout = '{PATIENCE}s'")
            await _outlast_older_transactions(connection)
            for table in sorted(ERASED):
                await _rewrite_table(connection, table)
        finally:
            connection.terminate()
    except Exception as error:
        if cause(error):
            raise unavailable(error) from None
        raise


async def _outlast_older_transactions(connection: asyncpg.Connection[Any]) -> None:
    """A rewrite copies the deleted rows that any of them could still read."""
    ours = await connection.fetchval("SELECT pg_current_xact_id()::text")
    for _ in range(int(PATIENCE / _RETRY)):
        if not await connection.fetch(_OLDER_TRANSACTIONS, ours):
            return
        await asyncio.sleep(_RETRY)
    raise Unavailable("A transaction that began earlier is still open, perhaps that of a backup.")


async def _rewrite_table(connection: asyncpg.Connection[Any], table: str) -> None:
    before = await connection.fetchval(_FILE, table)
    await connection.execute(f"VACUUM FULL {table}")
    # For a user who may not, it only warns.
    if await connection.fetchval(_FILE, table) == before:
        raise Unavailable(f'PostgreSQL did not rewrite the table "{table}". Only the user who owns it may.')
