"""Passes what the core does on to the log, and to metrics and spans where those are on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from isthmus.adapters.telemetry.logs import current_task, log_record
from isthmus.gateway.audit.records import Record
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.task import Task

if TYPE_CHECKING:
    from isthmus.adapters.telemetry.metrics import Metrics
    from isthmus.adapters.telemetry.spans import Spans


class Telemetry:
    """The core's `Observer`."""

    def __init__(self, spans: Spans | None) -> None:
        self.metrics: Metrics | None = None
        self._spans = spans

    def stored(self, record: Record) -> None:
        log_record(record)
        if self.metrics:
            self.metrics.count(record)

    @contextmanager
    def task(self, task: Task) -> Iterator[dict[str, Json]]:
        outcome: dict[str, Json] = {}
        token = current_task.set(task.id)
        try:
            with self._spans.task(task, outcome) if self._spans else nullcontext():
                yield outcome
        finally:
            current_task.reset(token)

    @contextmanager
    def model_call(self, task: Task, api: str, model: str, max_tokens: int) -> Iterator[dict[str, Json]]:
        outcome: dict[str, Json] = {}
        with self._spans.model_call(task, api, model, max_tokens, outcome) if self._spans else nullcontext():
            yield outcome

    def traceparent(self, task: Task) -> str | None:
        return (self._spans and self._spans.traceparent()) or task.trace
