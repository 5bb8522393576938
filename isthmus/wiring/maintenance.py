"""Pruning and sealing the store while the gateway runs."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from isthmus.adapters.store.audit import AuditRows
from isthmus.adapters.store.retention import prune
from isthmus.gateway.background import meanwhile
from isthmus.gateway.clock import DAY, SECOND, now
from isthmus.gateway.errors import Unavailable
from isthmus.wiring.parts import Parts

log = logging.getLogger(__name__)

SEAL_EVERY = 1.0
"""Seconds. A record can be changed unnoticed for no longer than this."""
SOONEST, LATEST = 1.0, 600.0
"""Seconds between two prunings: a tenth of the retention, within these bounds."""


@asynccontextmanager
async def pruning(parts: Parts) -> AsyncIterator[None]:
    async def keep_pruning() -> None:
        # Soon, since a desktop's process may not live long, but not in the way of its start.
        await asyncio.sleep(SOONEST)
        while True:
            retention = int(parts.gateway.settings.retention_days * DAY)
            try:
                await prune(parts.database, max(now() - retention, 0), now())
            except Unavailable:
                pass
            except Exception:
                log.exception("Could not prune the store")
            await asyncio.sleep(min(max(retention / SECOND / 10, SOONEST), LATEST))

    async with meanwhile(keep_pruning()):
        yield


@asynccontextmanager
async def sealing(parts: Parts) -> AsyncIterator[None]:
    trail = AuditRows(parts.database)

    async def seal(*, prune: bool) -> None:
        try:
            await trail.seal()
            before = now() - int(parts.gateway.settings.retention_days * DAY)
            while prune and await trail.prune(before):
                await trail.seal()
        except Unavailable:
            pass
        except Exception:
            log.exception("Could not seal the audit trail")

    async def keep() -> None:
        pruned = 0
        while True:
            await asyncio.sleep(SEAL_EVERY)
            # Once a day, since each pruning adds a record that will itself be pruned.
            due, pruned = (True, now()) if now() - pruned > DAY else (False, pruned)
            await seal(prune=due)

    try:
        async with meanwhile(keep()):
            yield
    finally:
        await seal(prune=False)


DUTIES = (sealing, pruning)
