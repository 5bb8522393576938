"""Finding, showing, answering and canceling tasks."""

from __future__ import annotations

from datetime import date
from typing import Annotated

import msgspec

from isthmus.adapters.operations.operation import Operation, span
from isthmus.gateway.clock import iso
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.json import Json
from isthmus.gateway.offload import offload
from isthmus.gateway.service.tasks import Request
from isthmus.gateway.storage.tasks import Query
from isthmus.gateway.tasks.parts import Message, Part
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import Task


def summary(task: Task) -> dict[str, Json]:
    return {
        "task_id": task.id,
        "parent_id": task.parent_id,
        "context_id": task.context_id,
        "agent": task.agent,
        "caller": task.caller.name,
        "state": task.state.value,
        "tainted": task.tainted,
        "created_at": iso(task.created_at),
        "updated_at": iso(task.updated_at),
        **task.metadata,
    }


class ListTasks(Operation[Gateway], frozen=True, kw_only=True):
    """Runs, the most recently changed first."""

    path = "/operations/tasks"

    agent: str | None = None
    caller: str | None = None
    state: State | None = None
    search: str | None = None
    since: date | None = None
    until: date | None = None
    limit: Annotated[int, msgspec.Meta(ge=1, le=100_000)] = 50

    async def perform(self, source: Gateway, viewer: Caller) -> Json:
        first, last = span(self.since, self.until)
        query = Query(
            card=self.agent,
            caller=self.caller,
            state=self.state,
            search=self.search,
            changed_after=first if self.since else None,
            changed_before=last if self.until else None,
            limit=self.limit,
        )
        tasks, more = await source.oversight.runs(viewer, query)
        return {"tasks": await offload(tasks, lambda: list(map(summary, tasks))), "more": more is not None}


class ShowTask(Operation[Gateway], frozen=True, kw_only=True):
    """What was said in a task, what it made, and the tasks under it."""

    path = "/operations/tasks/{id}"

    id: str

    async def perform(self, source: Gateway, viewer: Caller) -> Json:
        oversight = source.oversight
        view = await oversight.run(viewer, self.id)
        children = [] if view.task.parent_id else await oversight.tree(viewer, self.id)
        readable = (view, *children) if viewer.reads_all_runs else (view,)
        return summary(view.task) | {
            "note": view.note,
            "artifacts": view.artifacts,
            "history": await offload(view.history, lambda: list(map(oversight.redacted, view.history))),
            "findings": [finding for each in readable for finding in each.findings],
            "children": [summary(child.task) for child in children],
        }


class Reply(Operation[Gateway], frozen=True, kw_only=True):
    """Answers a run's question, or joins its conversation."""

    method = "POST"
    path = "/operations/tasks/{id}/reply"

    id: str
    parts: tuple[Part, ...]

    async def perform(self, source: Gateway, viewer: Caller) -> Json:
        viewer.refuse_if_read_only()
        task = (await source.oversight.run(viewer, self.id)).task
        message = Message("user", self.parts)
        request = Request(agent=None, message=message, task_id=task.root_id, via="cli", by=viewer.name)
        return summary((await source.tasks.send(task.caller, request)).task)


class Cancel(Operation[Gateway], frozen=True, kw_only=True):
    """Cancels a run, with every task in it."""

    method = "POST"
    path = "/operations/tasks/{id}/cancel"

    id: str

    async def perform(self, source: Gateway, viewer: Caller) -> Json:
        return summary((await source.oversight.cancel(viewer, self.id)).task)
