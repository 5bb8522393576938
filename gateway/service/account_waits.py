"""The runs that wait for their caller to connect an account."""

from __future__ import annotations

from isthmus.gateway.jobs.services import Services
from isthmus.gateway.runner.scheduler import Scheduler
from isthmus.gateway.storage.tasks import Preempted, Query
from isthmus.gateway.tasks.events import Decision
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import Task


class AccountWaits:
    """Lets such runs go on. Each then looks for the account again, so resuming one too early does no harm."""

    def __init__(self, services: Services, scheduler: Scheduler) -> None:
        self._services = services
        self._scheduler = scheduler

    async def resume(self, caller: str | None, card: str) -> None:
        """One caller's, or everybody's."""

        def go_on(preempted: Preempted) -> bool:
            if not _waits_for(preempted.root, card):
                return False
            self._scheduler.resume(preempted, Decision(True, preempted.root.caller.name))
            return True

        for task in await self.tasks(caller):
            if _waits_for(task, card):
                await self._scheduler.preempt(task.id, go_on)

    async def tasks(self, caller: str | None) -> list[Task]:
        most = self._services.catalog.settings.limits.waiting_tasks
        found = await self._services.store.find(Query(caller=caller, state=State.AUTH_REQUIRED, limit=most))
        return [task for task in found if task.status.waiting and task.status.waiting.account]


def _waits_for(task: Task, card: str) -> bool:
    return task.status.waiting is not None and task.status.waiting.account == card
