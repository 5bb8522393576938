"""Bounding how many processes each card has, and keeping one while its task waits for an approver."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Generic, TypeVar

from isthmus.gateway.agents.program import PROCESSES, CardWithProcess
from isthmus.gateway.errors import Stopped
from isthmus.gateway.fairness import FairSemaphore
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.tasks.parts import said

T = TypeVar("T")

KEPT_SECONDS = 25 * 60
"""The SDKs give up on a call after three tries of ten minutes."""


class Slots(Generic[T]):
    """For one kind of card, whose processes are of type `T`."""

    def __init__(self, discard: Callable[[T], None]) -> None:
        self._discard = discard
        self._free: dict[tuple[str, int], FairSemaphore] = {}
        self._kept: dict[str, tuple[str, T, asyncio.TimerHandle]] = {}
        """By task: its card's name, its process, and when that is given up."""

    def available(self, card: CardWithProcess) -> bool:
        return not self._of(card).locked()

    @asynccontextmanager
    async def taken(self, job: Job, card: CardWithProcess) -> AsyncIterator[None]:
        """Callers get a slot in turn, and each one's tasks in the order in which they came."""
        if not self.available(card):
            job.dialog.announce(
                said(f'Waiting for a process: "{card.name}" runs {most(card)} at once (max_processes).')
            )
        async with self._of(card).held(job.info.task.caller.name):
            yield

    def keep(self, job: Job, card: CardWithProcess, process: T) -> None:
        """For work that was interrupted. It can go on only if the run has paused and this process resumes it.

        A kept process gives up its slot, so that it holds up nobody. A card has at most as many of them as slots.
        """
        if not job.info.pausing:
            return self._discard(process)
        own = [task_id for task_id, (name, _, _) in self._kept.items() if name == card.name]
        if len(own) >= most(card):
            self.drop(own[0])
        timer = asyncio.get_running_loop().call_later(KEPT_SECONDS, self.drop, job.info.task.id)
        self._kept[job.info.task.id] = card.name, process, timer
        return None

    def take_back(self, task_id: str) -> T | None:
        if task_id not in self._kept:
            return None
        _, process, timer = self._kept.pop(task_id)
        timer.cancel()
        return process

    def drop(self, task_id: str) -> None:
        if (process := self.take_back(task_id)) is not None:
            self._discard(process)

    def close(self) -> None:
        for task_id in list(self._kept):
            self.drop(task_id)

    def _of(self, card: CardWithProcess) -> FairSemaphore:
        return self._free.setdefault((card.name, most(card)), FairSemaphore(most(card)))


def most(card: CardWithProcess) -> int:
    return card.max_processes or PROCESSES


def interrupted(card: CardWithProcess, cause: str = "was interrupted") -> Stopped:
    return Stopped(
        "error",
        f'"{card.name}" {cause} in the middle of its work, which may have taken effect, so it was not started again. '
        f"If repeating it is harmless, set safe_to_repeat in {card.file}.",
        ran=True,
    )
