"""How telemetry watches the core."""

from contextlib import AbstractContextManager
from typing import Protocol

from isthmus.gateway.audit.records import Record
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.task import Task


class Observer(Protocol):
    """What the core tells telemetry."""

    def stored(self, record: Record) -> None:
        """Called once for each audit record, by the process that stored it."""

    def task(self, task: Task) -> AbstractContextManager[dict[str, Json]]:
        """Surrounds one execution of a task. The core puts `state` and `stop_reason` in the dict if it ends."""

    def model_call(self, task: Task, api: str, model: str, max_tokens: int) -> AbstractContextManager[dict[str, Json]]:
        """Surrounds one attempt. The core puts `tokens` and `stop_reason` in the dict if it succeeds."""

    def traceparent(self, task: Task) -> str | None:
        """The W3C header for a request made now on behalf of `task`."""
