"""Having a remote agent's own model calls charged to the task that it is working on."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

from isthmus.adapters.a2a.client.card import A2ACard
from isthmus.adapters.a2a.client.delivery import sent
from isthmus.adapters.a2a.client.late_requests import LateRequests
from isthmus.adapters.a2a.client.link import Link
from isthmus.gateway.background import BackgroundTasks
from isthmus.gateway.errors import Stopped, Unavailable
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.tasks.task import Task

StopRemote = Callable[[A2ACard, Task, Link], Awaitable[None]]
"""Takes our task and its remote's link, and returns once the agent no longer works on it."""

_BEAT_SECONDS = 0.2


class Metering:
    """Opens the model endpoint to a `metered` card's agent, and keeps a `serial` one to one task at a time."""

    def __init__(self, late_requests: LateRequests, stop_remote: StopRemote) -> None:
        self._late_requests = late_requests
        self._stop_remote = stop_remote
        self._background = BackgroundTasks()

    @asynccontextmanager
    async def during(self, job: Job, card: A2ACard, number: int) -> AsyncIterator[None]:
        """Surrounds the sending of the task's `number`th message, and the agent's work up to its end or question."""
        if card.metered == "serial":
            async with self._turn(job, card, number), _open_endpoint(job):
                yield
        else:
            async with _open_endpoint(job):
                yield

    async def close(self) -> None:
        await self._background.cancel()

    @asynccontextmanager
    async def _turn(self, job: Job, card: A2ACard, number: int) -> AsyncIterator[None]:
        """A task that ends while the agent may be working on it stays first in the queue, for the next to deal with."""
        try:
            await job.serial.take(partial(self._stop_earlier, job, card))
            yield
        except (Stopped, asyncio.CancelledError):
            if self._late_requests.waits(job.info.task.id):
                self._background.start(self._show_activity(job))
            elif not (job.steps.recall(sent(number)) or (card.safe_to_repeat and job.info.ran)):
                await job.serial.give_up()
            raise
        await job.serial.give_up()

    async def _stop_earlier(self, job: Job, card: A2ACard, task: Task) -> None:
        if link := Link.stored(await job.history.steps_of(task.id)):
            await self._stop_remote(card, task, link)

    async def _show_activity(self, job: Job) -> None:
        """An agent that has not named its task cannot be asked about it. Only the open request shows that it works."""
        while self._late_requests.waits(job.info.task.id):
            with suppress(Unavailable):
                await job.serial.note_activity()
            await asyncio.sleep(_BEAT_SECONDS)


@asynccontextmanager
async def _open_endpoint(job: Job) -> AsyncIterator[None]:
    """A pause for another task's question waits for this, since the agent's calls could not be paid for meanwhile."""
    job.endpoint.open()
    async with job.steps.working(movable=True):
        yield
        await job.endpoint.close()
