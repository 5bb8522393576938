"""Taking turns at an agent whose model calls do not say which task they are for."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from isthmus.gateway.clock import SECOND, now
from isthmus.gateway.jobs.dialog import Dialog
from isthmus.gateway.jobs.frame import Frame
from isthmus.gateway.storage.calls import Queued
from isthmus.gateway.tasks.parts import said
from isthmus.gateway.tasks.task import Task

QUIET = 3 * SECOND
"""How long an agent must make no call after its task was ended for it, before it is given the next."""
QUIET_AFTER_LIMIT = SECOND // 2
"""Less is enough once a call has been refused, which ends most loops."""
POLL = 0.02
"""Seconds between looks at the queue, for each task that is ahead."""
SLOWEST_POLL = 1.0
FRONT = 50
"""How much of the queue a look reads, so that a long one costs each of its tasks no more."""


class SerialTurn:
    """One task's place in its card's queue, which all processes share."""

    def __init__(self, frame: Frame, dialog: Dialog) -> None:
        self._frame = frame
        self._dialog = dialog
        self._queues = frame.run.services.serial

    async def take(self, stop_remote: Callable[[Task], Awaitable[None]]) -> None:
        """Returns once the agent's calls are charged to this task, which may be so already.

        `stop_remote` is given a task that ended in its turn, and returns once the agent has let go of it.
        """
        frame, run = self._frame, self._frame.run
        await run.journal.flush()
        await run.read(lambda: self._queues.join(frame.card.name, frame.task.id))
        told, stopped = False, None
        while ahead := await self._ahead():
            first = ahead[0]
            if not told:
                told = True
                self._dialog.announce(said(f'Waiting for its turn: "{frame.card.name}" takes one task at a time.'))
            if all(each.ended for each in ahead):
                if stopped != first.task_id:
                    stopped = first.task_id
                    if earlier := await run.read(partial(run.services.store.task, first.task_id)):
                        await stop_remote(earlier)
                    continue
                if now() - first.active_at >= (QUIET_AFTER_LIMIT if first.at_limit else QUIET):
                    await self._remove([each.task_id for each in ahead])
                    continue
            await asyncio.sleep(min(POLL * sum(not each.ended for each in ahead), SLOWEST_POLL) or POLL)

    async def give_up(self) -> None:
        """Only for a task that the agent is known not to be working on. Any other stays, even when it ends."""
        await self._remove([self._frame.task.id])

    async def note_activity(self) -> None:
        await self._queues.note_activity(self._frame.task.id)

    async def _ahead(self) -> list[Queued]:
        frame = self._frame
        queue = await frame.run.read(lambda: self._queues.tasks(frame.card.name, FRONT))
        ids = [each.task_id for each in queue]
        if frame.task.id not in ids:
            if len(queue) == FRONT:
                return queue
            # Only a task that has ended is taken out by another.
            frame.run.lose()
            raise asyncio.CancelledError
        return queue[: ids.index(frame.task.id)]

    async def _remove(self, task_ids: list[str]) -> None:
        run = self._frame.run
        await run.read(lambda: self._queues.leave(task_ids, run.journal.lease))
