"""The advisory locks of a transaction. All are taken first and in one order, so replicas cannot deadlock."""

import zlib

from isthmus.adapters.store.database import Write

LOCK_SPACE = 0x49737468
LOCKS = 4096
"""Names are hashed onto this many locks, which fit in the lock table of a server with default settings."""


def lock_keys(writes: list[Write]) -> list[int]:
    return sorted({zlib.crc32(lock.encode()) % LOCKS for write in writes for lock in write.locks})


def locking(keys: str) -> str:
    """The query that takes the locks in `keys`, an array in SQL."""
    return f"SELECT count(pg_advisory_xact_lock({LOCK_SPACE}, key)) FROM unnest({keys}::int[]) AS key"
