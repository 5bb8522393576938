"""Whether the database can store new work. Only a write can tell, so all who ask within a second share one."""

import asyncio
import time

from isthmus.adapters.store.database import Database
from isthmus.adapters.store.facts import note
from isthmus.gateway.clock import now
from isthmus.gateway.errors import Unavailable

FRESH = 1.0
PATIENCE = 2.0
WARY = 2.0
"""Seconds for which a failed write counts: a disk that is too full for a task may still take the probe's few bytes."""


class Readiness:
    """Tries a write, for the readiness route."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._probe: asyncio.Task[str | None] | None = None
        self._stale_at = 0.0

    async def problem(self) -> str | None:
        if self._probe is None or (self._probe.done() and time.monotonic() > self._stale_at):
            self._probe = asyncio.create_task(self._write())
        probe = self._probe
        if not probe.done():
            await asyncio.wait([probe], timeout=PATIENCE)
        if not probe.done():
            return "The gateway cannot use its database: it does not answer."
        return probe.result() or self._database.failure_within(WARY)

    async def _write(self) -> str | None:
        try:
            await note(self._database, "probed_at", str(now()))
        except Unavailable as error:
            return str(error)
        finally:
            self._stale_at = time.monotonic() + FRESH
        return None
