"""What the terminal needs of a gateway, local or remote."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import msgspec

from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import Artifact, Message, Part, answer_text, data_of, parts_of
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import TaskView

ACCOUNT_SECONDS = 300
"""How long a command waits for its user to connect an account."""

OnProgress = Callable[[Message, Json], None]
"""Takes a status message, and the run's `usage` so far."""


@dataclass(frozen=True)
class Snapshot:
    """A task at one moment, as the terminal shows it."""

    task_id: str
    context_id: str
    state: State
    note: str
    artifacts: list[Artifact]
    metadata: dict[str, Json]

    @classmethod
    def of(cls, view: TaskView) -> Snapshot:
        return cls(view.task.id, view.task.context_id, view.task.state, view.note, view.artifacts, view.task.metadata)

    @property
    def parts(self) -> list[Part]:
        return parts_of(self.artifacts)

    @property
    def text(self) -> str:
        return answer_text(self.artifacts)

    def shown(self) -> dict[str, Json]:
        """The keys of an MCP result, and the artifacts whole."""
        usage = self.metadata.get("usage", {})
        return {
            "task_id": self.task_id,
            "context_id": self.context_id,
            "state": self.state.value,
            "text": self.text if self.state is State.COMPLETED else self.note,
            "data": data_of(self.parts),
            "cost_usd": usage.get("cost_usd", 0),
            "presumed_usd": usage.get("presumed_usd", 0),
            "unmetered": usage.get("unmetered", False),
            "stop_reason": None,
            **self.metadata,
            "artifacts": msgspec.to_builtins(self.artifacts),
        }


class Link(Protocol):
    """Sends to a task and cancels it, wherever the gateway is."""

    async def send(self, parts: tuple[Part, ...], on_progress: OnProgress) -> Snapshot:
        """Starts the task, or answers it, and follows it until it ends or pauses."""

    @property
    def waits_for_accounts(self) -> bool:
        """Whether to stay while an account is connected, rather than leave the task waiting."""

    async def follow_pause(self, on_progress: OnProgress) -> Snapshot:
        """Follows a task that waits for an account, unless it has not gone on within `ACCOUNT_SECONDS`."""

    async def cancel(self) -> Snapshot | None:
        """None if no task has begun."""
