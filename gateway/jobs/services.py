"""The collaborators that every run in a process shares."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.agents.sales import Facilitator
from isthmus.gateway.audit.observer import Observer
from isthmus.gateway.audit.records import Record, Trail
from isthmus.gateway.background import BackgroundTasks
from isthmus.gateway.errors import Unavailable
from isthmus.gateway.home.live import Home
from isthmus.gateway.policy.queue import BudgetQueue
from isthmus.gateway.storage.call_exchange import CallExchange
from isthmus.gateway.storage.calls import SerialQueues
from isthmus.gateway.storage.card_versions import CardVersions
from isthmus.gateway.storage.feeds import Feeds
from isthmus.gateway.storage.tasks import Change, TaskStore
from isthmus.gateway.tasks.parts import File, new_id

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class Services:
    """The home, the stores and telemetry, as the core uses them."""

    home: Home
    store: TaskStore
    budgets: BudgetQueue
    calls: CallExchange
    serial: SerialQueues
    trail: Trail
    download: Callable[[File], Awaitable[File]]
    """Fetches a file that a URL points to, if it is not on a private address. Raises `Stopped`."""
    facilitator: Facilitator
    observer: Observer
    process: str = field(default_factory=new_id)

    def __post_init__(self) -> None:
        self.feeds = Feeds(self.store)
        self.card_versions = CardVersions(self.store, self.home.path, self.catalog.kinds)
        self.listeners: list[Callable[[Change], None]] = []
        """Told of each change that this process stores."""
        self._background = BackgroundTasks()

    @property
    def catalog(self) -> Catalog:
        return self.home.catalog

    def stored(self, change: Change) -> None:
        self.feeds.publish(change.entries)
        if change.settled or change.narrowed:
            self.budgets.settled()
        for record in change.records:
            # After those who were just woken, so that no answer waits for a log line.
            asyncio.get_running_loop().call_soon(self.observer.stored, record)
        for listener in self.listeners:
            listener(change)

    def audit(self, record: Record) -> None:
        """Stores a record that belongs to no task, without making the request wait."""

        async def append() -> None:
            await self.trail.append([record])
            self.observer.stored(record)

        self.in_background(append())

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        self._background.start(work).add_done_callback(_report_failure)

    async def finish_background(self, timeout: float) -> None:
        await self._background.finish(timeout)


def _report_failure(in_background: asyncio.Task[None]) -> None:
    if not in_background.cancelled() and (error := in_background.exception()):
        log.error("Background work failed: %s", error, exc_info=None if isinstance(error, Unavailable) else error)
