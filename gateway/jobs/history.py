"""What an agent may read from the store: earlier tasks of its context, and those that it has called."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import TypeVar

import msgspec

from isthmus.gateway.agents.card import Card
from isthmus.gateway.jobs.frame import Frame
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.cursors import Position
from isthmus.gateway.tasks.events import Entry
from isthmus.gateway.tasks.parts import Message, digest
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import Task, TaskView

T = TypeVar("T")

REMEMBERED = 200
"""How many earlier tasks of a context an agent is shown, unless it keeps checkpoints as models do."""
START: Position = (0, "")
"""The place before a context's first task."""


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
        return [message for view in await self.earlier() for message in messages_of(view)]

    async def earlier(self, most: int = REMEMBERED) -> list[TaskView]:
        """This agent's earlier tasks in the context, oldest first, less any that were turned away."""
        return await self.remembered(await self.latest(most))

    async def latest(self, most: int) -> list[Task]:
        """The last of this agent's earlier tasks in the context, oldest first."""
        own, store = self._frame.task, self._services.store
        return await self.read(lambda: store.earlier(own, most)) if own.follows else []

    async def after(self, position: Position, most: int) -> list[Task]:
        """The first of those that ended after `position`."""
        own, store = self._frame.task, self._services.store
        return await self.read(lambda: store.earlier_after(own, position, most)) if own.follows else []

    def kept(self, tasks: list[Task]) -> list[Task]:
        """Those that were not turned away. Their taint becomes this run's."""
        admitted = (task for task in tasks if task.passed and task.state is not State.REJECTED)
        kept = [task for task in admitted if task.status.stop_reason != "guard"]
        if any(task.tainted for task in kept):
            self._frame.taint()
        return kept

    async def remembered(self, tasks: list[Task]) -> list[TaskView]:
        kept = self.kept(tasks)
        return await self.read(lambda: self._services.store.views(kept)) if kept else []

    async def checkpoint(self, key: str, shape: type[T]) -> T | None:
        """The step `key` of the latest earlier task that stored one."""
        seen: set[str] = set()
        # Most often the last task has it, and then the others need not be read.
        for most in (1, REMEMBERED):
            for task in reversed(await self.latest(most)):
                if task.passed and task.id not in seen and key in (steps := await self.steps_of(task.id)):
                    return msgspec.convert(steps[key], shape)
                seen.add(task.id)
        return None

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


def position_of(task: Task) -> Position:
    return task.updated_at, task.id


def messages_of(view: TaskView) -> list[Message]:
    """What was said in one task."""
    messages = [message for message in view.history if _remembered(message, view.task)]
    if parts := view.parts:
        messages.append(Message("agent", tuple(parts), view.task.id))
    return messages


def _remembered(message: Message, task: Task) -> bool:
    if message.role == "user":
        return digest(message) in task.passed
    # A request for an approval or an account is in the gateway's words, which an agent must not take for its own.
    return {"approval_id", "account"}.isdisjoint(message.metadata or ())
