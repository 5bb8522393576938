"""Replies that both 0.1 and 0.3 can read, for the three methods whose names they share."""

from collections.abc import Mapping
from typing import ClassVar

from isthmus.adapters.a2a.wire.codec import Object
from isthmus.adapters.a2a.wire.requests import Operation
from isthmus.adapters.a2a.wire.v01 import V01, with_fasta2a_files
from isthmus.adapters.a2a.wire.v03 import V03
from isthmus.gateway.errors import Refusal, UnknownTask
from isthmus.gateway.tasks.events import Output
from isthmus.gateway.tasks.parts import Artifact
from isthmus.gateway.tasks.task import Task, TaskView


class Merged(V03):
    """Where the two cannot both be met, a task with an alias is taken to be a 0.1 client's."""

    methods: ClassVar[Mapping[str, Operation]] = {
        name: V03.methods[name] for name in V01.methods if name in V03.methods
    }
    part_tags: ClassVar[tuple[str, ...]] = ("kind", "type")

    def task(self, view: TaskView, history_length: int | None = None, *, artifacts: bool = True) -> Object:
        shown = super().task(view, history_length, artifacts=artifacts)
        return with_fasta2a_files(shown) if view.task.alias else shown

    def error(self, refusal: Refusal) -> Object:
        error = super().error(refusal)
        # 0.1 fixes this error's words, and fasta2a cannot read it with any others.
        if isinstance(refusal, UnknownTask):
            error |= {"message": "Task not found", "data": {"detail": str(refusal)}}
        return error

    def so_far(self, view: TaskView, history_length: int | None) -> list[Object]:
        # A 0.1 client reads the task as a status event, and would miss any artifacts inside it.
        return [self.task(view, history_length, artifacts=False) | {"final": False}, *self.replayed(view)]

    def task_ids(self, task: Task) -> Object:
        return super().task_ids(task) | V01().task_ids(task)

    def event_ids(self, task: Task) -> Object:
        shown = task.alias or task.id
        return {"id": shown, "taskId": shown, "contextId": task.context_id}

    def state(self, task: Task) -> str:
        return V01().state(task) if task.alias else super().state(task)

    def artifact(self, artifact: Artifact, index: int) -> Object:
        return super().artifact(artifact, index) | {"index": index}

    def artifact_event(self, task: Task, output: Output, index: int) -> Object:
        event = super().artifact_event(task, output, index)
        event["artifact"] |= {"append": output.append, "lastChunk": output.last}
        return event
