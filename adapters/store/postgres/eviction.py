"""Taking PostgreSQL's locks from a process that has frozen or vanished in the middle of a statement.

None of the server's timeouts applies while it waits for the rest of a statement, so whoever is held up must act.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from isthmus.adapters.store.database import Database
from isthmus.gateway.errors import Unavailable

SILENCE = 1.5
AGAIN = 0.5

_EVICT = f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user AND wait_event IN ('ClientRead', 'ClientWrite')
    AND state_change < clock_timestamp() - interval '{SILENCE} seconds'
    AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND classid::bigint = $1)
"""


@contextmanager
def evicting(database: Database, lock_space: int) -> Iterator[None]:
    """If the block is slow, ends the silent sessions that hold locks in `lock_space`."""
    evictors: list[asyncio.Task[None]] = []

    async def evict() -> None:
        while True:
            with suppress(Unavailable):
                await database.rows(_EVICT, lock_space)
            await asyncio.sleep(AGAIN)

    timer = asyncio.get_running_loop().call_later(SILENCE, lambda: evictors.append(asyncio.create_task(evict())))
    try:
        yield
    finally:
        timer.cancel()
        for evictor in evictors:
            evictor.cancel()
