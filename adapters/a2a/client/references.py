"""The tasks that a message refers to, by our ids on one side and by the remote's on the other."""

from __future__ import annotations

from collections.abc import Sequence

from isthmus.adapters.a2a.client.card import A2ACard
from isthmus.adapters.a2a.client.link import Link
from isthmus.adapters.a2a.wire.remote_cards import same_origin
from isthmus.gateway.jobs.job import Job

_MOST = 32


class References:
    """Maps one task's references. An id that is not of this caller's own task at this agent is left out."""

    def __init__(self, job: Job, card: A2ACard) -> None:
        self._job = job
        self._card = card
        self._ours: dict[str, str] = {}

    async def outward(self, task_ids: Sequence[str]) -> tuple[str, ...]:
        history, card = self._job.history, self._card
        theirs = []
        for task_id in task_ids[:_MOST]:
            task = await history.referenced(task_id)
            link = Link.stored(await history.steps_of(task.id)) if task else None
            if link and link.task_id and same_origin(link.route.interface.url, card.endpoint or card.url):
                self._ours[link.task_id] = task_id
                theirs.append(link.task_id)
        return tuple(theirs)

    def inward(self, remote_ids: Sequence[str]) -> tuple[str, ...]:
        """Only this task, and those that its caller referred to, are known."""
        if not remote_ids:
            return ()
        known, link = dict(self._ours), Link.stored(self._job.steps.stored)
        if link and link.task_id and self._job.info.parent is None:
            known[link.task_id] = self._job.info.task.id
        return tuple(known[each] for each in remote_ids if each in known)
