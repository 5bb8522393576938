"""Who may decide a request that waits. The policies now in force say so, whatever they said when it was made."""

from __future__ import annotations

from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.jobs.frame import NOT_SELF
from isthmus.gateway.policy.resolution import Effective
from isthmus.gateway.service.policy_in_force import policy_in_force
from isthmus.gateway.storage.tasks import TaskStore
from isthmus.gateway.tasks.task import Task


class WaitingRequest:
    """The request for approval that `root` waits on. If the policies cannot be read, it stays as it was made."""

    def __init__(self, catalog: Catalog, store: TaskStore, root: Task) -> None:
        waiting = root.status.waiting
        assert waiting is not None and waiting.approval is not None
        self.approval = waiting.approval
        self._waiting = waiting
        self._catalog = catalog
        self._store = store
        self._root = root

    async def deciders(self) -> tuple[str, tuple[str, ...]]:
        """The step in which the run will look for the decision, and the groups that may give it, beside admins."""
        asked_in = self._waiting.key
        if self._catalog.settings_only:
            return asked_in, self.approval.by
        policy = await self._policy(self._waiting.task_id, self.approval.agent)
        if self.approval.subject != "call":
            return asked_in, policy.approvers
        due = {rule.step: rule.by for rule in policy.approvals_due(self._root.tainted)}
        if asked_in in due:
            return asked_in, due[asked_in]
        # The rule that asked has changed or gone, so the request stands for the next approval that the call lacks.
        given = await self._store.steps(self._waiting.task_id)
        return next(((step, by) for step, by in due.items() if step not in given), (asked_in, policy.approvers))

    async def not_self(self) -> str | None:
        """The rule that keeps the run's caller from approving, at the task that asks or at any above it."""
        if self._catalog.settings_only:
            message = self._root.status.message
            return (message.metadata or {}).get(NOT_SELF) if message else None
        task = await self._task(self._waiting.task_id)
        while task:
            if source := (await self._policy(task.id, task.agent)).not_self:
                return str(source)
            task = await self._task(task.parent_id) if task.parent_id else None
        return None

    async def _task(self, task_id: str) -> Task | None:
        return self._root if task_id == self._root.id else await self._store.task(task_id)

    async def _policy(self, task_id: str, agent: str) -> Effective:
        return await policy_in_force(self._catalog, self._store, self._root.caller, agent, task_id)
