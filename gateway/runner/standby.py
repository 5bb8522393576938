"""Keeping a process's leases while its event loop cannot."""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from isthmus.gateway.clock import SECOND, now
from isthmus.gateway.errors import Unavailable
from isthmus.gateway.jobs.pace import Work
from isthmus.gateway.jobs.services import Services
from isthmus.gateway.storage.calls import CallStore
from isthmus.gateway.storage.tasks import TaskStore

log = logging.getLogger(__name__)

OpenStore = Callable[[], AbstractAsyncContextManager[tuple[TaskStore, CallStore]]]

LATE = 0.4
"""The share of a lease after which its renewal is late. One is due at a quarter."""
STUCK = 12
"""The leases for which an event loop may be held, before it is taken to be stuck for good."""
LAST_LEASE = 3 * SECOND
"""For a run that only waits for this process to exit."""


class Standby:
    """A thread that renews leases, on a connection that it opens only then. It stops when the process is stopped."""

    def __init__(self, services: Services, open_store: OpenStore, lease: int) -> None:
        self._services = services
        self._open_store = open_store
        self._lease = lease
        self._renewed = time.monotonic()
        self._outlasting: tuple[Work, ...] = ()
        self._closed = False
        self._wake = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._watch, name="leases", daemon=True).start()

    def renewed(self, lease: int) -> None:
        """The event loop has renewed the leases itself."""
        self._renewed, self._lease = time.monotonic(), lease

    def keep_during(self, work: list[Work]) -> None:
        """Keeps the leases, even after `close`, until that work ends or the process does."""
        self._outlasting += tuple(work)
        self._wake.set()

    def close(self) -> None:
        self._closed = True
        self._wake.set()

    @property
    def _silence(self) -> float:
        """The time since the last renewal, in leases."""
        return (time.monotonic() - self._renewed) * SECOND / self._lease

    def _needed_lease(self) -> int | None:
        if not self._closed and LATE <= self._silence < STUCK:
            return self._lease
        return None if all(work.done() for work in self._outlasting) else LAST_LEASE

    def _watch(self) -> None:
        while not self._closed or self._needed_lease():
            if not self._needed_lease():
                self._pause(self._lease * max(LATE - self._silence, 0.05))
                continue
            try:
                asyncio.run(self._renew())
            except Exception as error:
                if not isinstance(error, Unavailable):
                    log.exception("Could not renew leases")
                self._pause(min(self._lease, LAST_LEASE) / 10)

    async def _renew(self) -> None:
        async with self._open_store() as (store, calls):
            while lease := self._needed_lease():
                began = now()
                # Asked of the store, since the loop may have been held before it heard that a run was its own.
                if leases := await store.leases_of(self._services.process):
                    await store.renew(leases, now() + lease)
                if served := self._services.calls.served_ids():
                    await calls.renew(served, now() + lease)
                self._pause(began + min(lease, LAST_LEASE) / 4 - now())
        if not self._closed and self._silence >= STUCK:
            log.error("The event loop has renewed no lease for %d times lease_seconds. Others may take over.", STUCK)

    def _pause(self, milliseconds: float) -> None:
        self._wake.wait(max(milliseconds, 0) / SECOND)
        self._wake.clear()
