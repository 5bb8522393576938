"""A run's writes: gathered in memory, and committed in order, in batches, under its lease."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from copy import copy
from typing import TypeVar

from isthmus.gateway.errors import Stopped, Unavailable
from isthmus.gateway.storage.tasks import Change, TaskStore
from isthmus.gateway.tasks.leases import Fenced, Lease

log = logging.getLogger(__name__)
T = TypeVar("T")

LINGER = 0.025
"""How long a write that nobody waits for may wait for company, in seconds."""
BACKLOG = 500


async def retry_while_unavailable(attempt: Callable[[], Awaitable[T]]) -> T:
    """Waits out a store that is away, rather than throw away work that has been paid for."""
    delay = 0.05
    while True:
        try:
            return await attempt()
        except Unavailable:
            await asyncio.sleep(delay)
            delay = min(delay * 2, 0.5)


class Journal:
    """Gathers one run's changes and commits them."""

    def __init__(
        self, store: TaskStore, lease: Lease, on_stored: Callable[[Change], None], on_lost: Callable[[], None]
    ) -> None:
        self.lease = lease
        self.closed = False
        """Once closed, it takes writes and drops them."""
        self._store = store
        self._on_stored = on_stored
        self._on_lost = on_lost
        self.sealed = False
        self.refusal: str | None = None
        """Why the store would not take a batch, if its caller may be told."""
        self._pending: Change | None = None
        self._taken = 0
        self._stored = 0
        self._writer: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None

    @property
    def change(self) -> Change:
        """The batch to add to. Whatever is added without an `await` in between is stored together."""
        if self.closed or self.sealed:
            return Change()
        if self._pending is None:
            self._pending = Change(can_wait=True)
            self._timer = asyncio.get_running_loop().call_later(LINGER, self._start)
        return self._pending

    async def flush(self) -> None:
        """Returns once everything added so far is durable. If the run is no longer ours, the caller is canceled."""
        wanted = self._taken + (self._pending is not None)
        if self._pending is not None and not self.sealed:
            self._pending.can_wait = False
        while self._stored < wanted and not self.closed:
            await asyncio.shield(self._start())
        if self.closed:
            raise asyncio.CancelledError

    def hurry(self) -> None:
        """Stores what has been added without the usual wait for more, and without making the caller wait."""
        if self._pending is not None:
            self._pending.can_wait = False
            self._start()

    async def seal(self) -> None:
        """Commits the last batch. An agent that is still running by then cannot add to it."""
        self.sealed = True
        await self.flush()

    async def drain(self) -> None:
        """Slows a writer that is far ahead of the store."""
        if self.closed or (self._pending is not None and len(self._pending.entries) >= BACKLOG):
            await self.flush()

    def close(self) -> None:
        self.closed = True
        self._pending = None
        if self._timer:
            self._timer.cancel()
        if self._writer and self._writer is not asyncio.current_task():
            self._writer.cancel()

    def _start(self) -> asyncio.Task[None]:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._writer is None:
            self._writer = asyncio.create_task(self._write())
        return self._writer

    async def _write(self) -> None:
        change, self._pending = self._pending or Change(), None
        # The run goes on changing its tasks while this batch is on its way.
        change.tasks = {task_id: copy(task) for task_id, task in change.tasks.items()}
        self._taken += 1
        try:
            await retry_while_unavailable(lambda: self._store.commit(self.lease, self._taken, change))
        except Exception as error:
            if isinstance(error, Stopped):
                self.refusal = str(error)
                log.error("%s", error, extra={"task_id": self.lease.root_id})
            elif not isinstance(error, Fenced):
                log.exception("Could not store a step", extra={"task_id": self.lease.root_id})
            self.close()
            self._on_lost()
            return
        finally:
            self._writer = None
        self._stored = self._taken
        self._on_stored(change)
        if self._pending is not None and self._timer is None:
            self._start()
