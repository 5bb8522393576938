"""Stored times are Unix milliseconds."""

import time
from datetime import UTC, datetime

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
FOR_EVER = 2**62


def now() -> int:
    return time.time_ns() // 1_000_000


def iso(at: int) -> str:
    """`2026-12-25T09:30:00.000Z`"""
    return datetime.fromtimestamp(at // SECOND, UTC).isoformat()[:19] + f".{at % SECOND:03}Z"
