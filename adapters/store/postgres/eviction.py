"""Taking PostgreSQL's locks from a process that has frozen or vanished in the middle of a statement.

None of the server's timeouts applies while it waits for the rest of a statement, so whoever is held up must act.
"""

import asyncio
from contextlib import AbstractContextManager, suppress

from isthmus.adapters.store.database import Database
from isthmus.gateway.background import if_longer_than
from isthmus.gateway.errors import Unavailable

SILENCE = 1.5
AGAIN = 0.5

_EVICT = f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user AND wait_event IN ('ClientRead', 'ClientWrite')
    AND state_change < clock_timestamp() - interval '{SILENCE} seconds'
    AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND classid::bigint = $1)
"""


def evicting(database: Database, lock_space: int) -> AbstractContextManager[None]:
    """If the block is slow, ends the silent sessions that hold locks in `lock_space`."""

    async def evict() -> None:
        while True:
            with suppress(Unavailable):
                await database.rows(_EVICT, lock_space)
            await asyncio.sleep(AGAIN)

    return if_longer_than(SILENCE, evict)
