"""What all the tasks of a run share while one process works on it: its writes, and whether it goes on."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Awaitable, Callable
from typing import NoReturn, TypeVar

from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.journal import Journal, retry_while_unavailable
from isthmus.gateway.jobs.pace import Pace
from isthmus.gateway.jobs.services import Services
from isthmus.gateway.signals import Signal
from isthmus.gateway.tasks.events import Status
from isthmus.gateway.tasks.leases import Fenced, Lease
from isthmus.gateway.tasks.task import Task

T = TypeVar("T")


class RunControl:
    """One run's journal and pace, and the requests to pause or stop it. `Execution` acts on those requests."""

    def __init__(self, services: Services, lease: Lease, *, held: bool = False) -> None:
        self.services = services
        self.journal = Journal(services.store, lease, services.stored, self.lose)
        self.pace = Pace(held)
        self.settlement = Signal()
        """Notified when one of the run's reservations is settled."""
        self.suspending = False
        """Whether its tasks are being stopped to be resumed later, rather than ended."""
        self.pausing: tuple[Task, Status] | None = None
        """The task that asked to pause, and what it waits for."""
        self.failure: Stopped | None = None
        """Why the run must end although its agent has not."""
        self.deadline = math.inf
        """When the steps in flight are no longer waited for, on the event loop's clock."""
        self.interrupted = asyncio.Event()

    async def read(self, ask: Callable[[], Awaitable[T]]) -> T:
        """Asks the store, waiting for it if it is away."""
        try:
            return await retry_while_unavailable(ask)
        except Fenced:
            self.lose()
            raise asyncio.CancelledError from None

    def request_pause(self, task: Task, status: Status, grace: float = math.inf) -> None:
        """The first request wins. Any other is made again when the run resumes."""
        self.pausing = self.pausing or (task, status)
        self.hand_over(grace)

    async def pause(self, task: Task, status: Status) -> NoReturn:
        self.request_pause(task, status)
        await self.pace.park()

    def hand_over(self, grace: float) -> None:
        """Starts no further step, and gives those in flight `grace` seconds."""
        self.deadline = min(self.deadline, asyncio.get_running_loop().time() + grace)
        self.pace.stop()
        self.interrupted.set()

    def fail(self, reason: Stopped) -> None:
        self.failure = reason
        self.hand_over(0)

    def lose(self) -> None:
        """The run has been canceled or taken over."""
        self.journal.close()
        self.pace.stop()
        self.interrupted.set()
