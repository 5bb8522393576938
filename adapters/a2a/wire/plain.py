"""The form of 0.1 that tutorials teach: no envelope, a bare word for the status, and whole tasks as events."""

from typing import ClassVar

from isthmus.adapters.a2a.wire.codec import Object
from isthmus.adapters.a2a.wire.fields import Fields
from isthmus.adapters.a2a.wire.requests import GetCard, Operation, ProtocolVersion, Request
from isthmus.adapters.a2a.wire.v01 import V01
from isthmus.gateway.clock import iso
from isthmus.gateway.tasks.events import Output
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import Task, TaskView


class Plain(V01):
    """The codec of the plain dialect."""

    protocol_version: ClassVar[ProtocolVersion] = "plain"

    def request(self, operation: Operation, params: Fields) -> Request:
        return GetCard() if operation == "card" else super().request(operation, params)

    def task(self, view: TaskView, history_length: int | None = None, *, artifacts: bool = True) -> Object:
        return self._shown(view.task, view, artifacts)

    def _shown(self, task: Task, view: TaskView, artifacts: bool) -> Object:
        shown = self.task_ids(task)
        shown["status"] = self.state(task)
        if (message := task.status.message) and message.parts:
            shown["message"] = self.message(message, None, None)
        listed = view.artifacts if artifacts else []
        shown["artifacts"] = [{"name": each.id} | self.artifact(each, index) for index, each in enumerate(listed)]
        return shown | {"createdAt": iso(task.created_at), "updatedAt": iso(task.updated_at), "metadata": task.metadata}

    def state(self, task: Task) -> str:
        # These clients poll until they read `completed` or `failed`, so any other ending would hold them for ever.
        return State.FAILED.value if task.state is State.CANCELED else super().state(task)

    def opening(self, view: TaskView, history_length: int | None) -> list[Object]:
        return [self.task(view)]

    def status_event(self, task: Task, view: TaskView) -> Object:
        # Repeating the artifacts with each line of progress would make a long stream quadratic.
        return self._shown(task, view, artifacts=not task.state.running)

    def artifact_event(self, task: Task, output: Output, index: int) -> Object | None:
        return None
