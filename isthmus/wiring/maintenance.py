"""Pruning, sealing and indexing the store while the gateway runs."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from isthmus.adapters.store.audit import AuditRows
from isthmus.adapters.store.retention import prune
from isthmus.gateway.agents.secrets import held_secrets
from isthmus.gateway.background import meanwhile
from isthmus.gateway.clock import DAY, SECOND, now
from isthmus.gateway.errors import Unavailable
from isthmus.wiring.parts import Parts

log = logging.getLogger(__name__)

SEAL_EVERY = 1.0
"""Seconds. A record can be changed unnoticed for no longer than this."""
SOONEST, LATEST = 1.0, 600.0
"""Seconds between two prunings: a tenth of the retention, within these bounds."""
INDEX_EVERY = 2.0
"""Seconds. A search does not wait for this: it indexes what is missing itself."""
BUSY = 0.2
"""The share of a core from which a process counts as busy."""
BUSY_REST = 9
"""How many times as long as a batch took a busy process rests from indexing. An idle one rests just as long."""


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


@asynccontextmanager
async def indexing(parts: Parts) -> AsyncIterator[None]:
    async def advance() -> bool:
        from isthmus.adapters.store.search.indexer import Indexer  # Not in the way of the start.

        try:
            return await Indexer(parts.database, held_secrets(parts.gateway.services.catalog)).advance()
        except Unavailable:
            pass
        except Exception:
            log.exception("Could not add to the search index")
        return False

    async def keep_indexing() -> None:
        rest = INDEX_EVERY
        while True:
            used = time.process_time()
            await asyncio.sleep(rest)
            busy = time.process_time() - used > BUSY * rest
            began = time.monotonic()
            more = await advance()
            rest = (time.monotonic() - began) * (BUSY_REST if busy else 1) if more else INDEX_EVERY

    async with meanwhile(keep_indexing()):
        yield


DUTIES = (sealing, indexing, pruning)
