"""What an agent may read from the store: earlier tasks of its context, and those that it has called."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import TypeVar

from isthmus.gateway.agents.card import Card
from isthmus.gateway.jobs.frame import Frame
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.events import Entry
from isthmus.gateway.tasks.parts import Message, digest
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import Task, TaskView

T = TypeVar("T")

REMEMBERED = 200
"""How many earlier tasks of a context an agent is shown."""


class History:
    """One task's reads of the store. They wait for a store that is away."""

    def __init__(self, frame: Frame, given: Sequence[Message] | None) -> None:
        """`given` takes the place of what was said in the context."""
        self._frame = frame
        self._given = given
        self._services = frame.run.services

    async def messages(self) -> list[Message]:
        """What was said before this task in its context."""
        if self._given is not None:
            return list(self._given)
        messages: list[Message] = []
        for view in await self.earlier():
            messages += [message for message in view.history if _remembered(message, view.task)]
            if parts := view.parts:
                messages.append(Message("agent", tuple(parts), view.task.id))
        return messages

    async def earlier(self, most: int = REMEMBERED) -> list[TaskView]:
        """This agent's earlier tasks in the context, oldest first, less any that were turned away."""
        own, store = self._frame.task, self._services.store
        if not own.follows:
            return []
        tasks = await self.read(lambda: store.earlier(own, most))
        admitted = (task for task in tasks if task.passed and task.state is not State.REJECTED)
        kept = [task for task in admitted if task.status.stop_reason != "guard"]
        if any(task.tainted for task in kept):
            self._frame.taint()
        return await self.read(lambda: store.views(kept))

    async def referenced(self, task_id: str) -> Task | None:
        """The task of that id, if this caller gave it to this agent. Anyone else's looks as if it did not exist."""
        own = self._frame.task
        task = await self.read(lambda: self._services.store.task(task_id))
        if task is None or task.parent_id or task.caller.name != own.caller.name or task.agent != own.agent:
            return None
        if task.tainted:
            self._frame.taint()
        return task

    async def steps_of(self, task_id: str) -> dict[str, Json]:
        return await self.read(lambda: self._services.store.steps(task_id))

    async def log_of(self, task: Task) -> list[Entry]:
        """Without its steps."""
        return await self.read(lambda: self._services.store.entries(task.id, 0, task.seq))

    async def card_of(self, task: Task) -> Card:
        """The card that `task` began with."""
        return await self.read(lambda: self._services.card_versions.card(task.card))

    async def unfinished(self, root_ids: list[str]) -> Collection[str]:
        """Those of the runs that have not ended, in whatever process."""
        return await self.read(lambda: self._services.store.run_states(root_ids))

    async def read(self, ask: Callable[[], Awaitable[T]]) -> T:
        """For a kind that has tables of its own."""
        return await self._frame.run.read(ask)


def _remembered(message: Message, task: Task) -> bool:
    if message.role == "user":
        return digest(message) in task.passed
    # A request for an approval or an account is in the gateway's words, which an agent must not take for its own.
    return {"approval_id", "account"}.isdisjoint(message.metadata or ())
