"""A2A 0.2 and 0.3."""

from collections.abc import Mapping
from typing import ClassVar

from isthmus.adapters.a2a.wire.codec import Codec, Object, artifact_fields, message_fields, tagged_part, webhook_fields
from isthmus.adapters.a2a.wire.fields import Fields, present
from isthmus.adapters.a2a.wire.params import configured_send, push_config
from isthmus.adapters.a2a.wire.requests import (
    DeletePush,
    GetCard,
    GetPush,
    ListPush,
    Operation,
    ProtocolVersion,
    PushConfig,
    Request,
    Send,
    SetPush,
)
from isthmus.gateway.tasks.events import Output
from isthmus.gateway.tasks.parts import Artifact, Message
from isthmus.gateway.tasks.task import Task, TaskView


class V03(Codec):
    """The codec of 0.2 and 0.3."""

    protocol_version: ClassVar[ProtocolVersion] = "0.3"
    methods: ClassVar[Mapping[str, Operation]] = {
        "message/send": "send",
        "message/stream": "stream",
        "tasks/get": "get",
        "tasks/cancel": "cancel",
        "tasks/resubscribe": "subscribe",
        "tasks/pushNotificationConfig/set": "set_push",
        "tasks/pushNotificationConfig/get": "get_push",
        "tasks/pushNotificationConfig/list": "list_push",
        "tasks/pushNotificationConfig/delete": "delete_push",
        "agent/getAuthenticatedExtendedCard": "card",
    }
    part_tags: ClassVar[tuple[str, ...]] = ("kind",)

    def request(self, operation: Operation, params: Fields) -> Request:
        match operation:
            case "send" | "stream":
                return configured_send(params, operation == "stream", self.protocol_version)
            case "set_push":
                config = push_config(params.required_child("pushNotificationConfig"), self.protocol_version)
                return SetPush(params.required_line("taskId"), config)
            case "get_push":
                return GetPush(params.required_line("id"), params.line("pushNotificationConfigId"))
            case "list_push":
                return ListPush(params.required_line("id"))
            case "delete_push":
                return DeletePush(params.required_line("id"), params.required_line("pushNotificationConfigId"))
            case "card":
                return GetCard()
        return super().request(operation, params)

    def send_params(self, send: Send) -> Object:
        # 0.2 requires `acceptedOutputModes`, even if it is empty.
        settings = present(
            acceptedOutputModes=list(send.output_modes), blocking=send.blocking, historyLength=send.history_length
        )
        message = self.message(send.message, send.task_id, send.context_id)
        return present(message=message, configuration=settings, metadata=send.metadata)

    def push_config(self, task: Task, config: PushConfig) -> Object:
        return {"taskId": task.id, "pushNotificationConfig": webhook_fields(config)}

    def opening(self, view: TaskView, history_length: int | None) -> list[Object]:
        events = self.so_far(view, history_length)
        return events if view.task.state.running else [*events, self.status_event(view.task, view)]

    def so_far(self, view: TaskView, history_length: int | None) -> list[Object]:
        return [self.task(view, history_length)]

    def task_ids(self, task: Task) -> Object:
        return {"kind": "task", "id": task.id, "contextId": task.context_id}

    def event_ids(self, task: Task) -> Object:
        return {"taskId": task.id, "contextId": task.context_id}

    def state(self, task: Task) -> str:
        return task.state.value

    def message(self, message: Message, task_id: str | None, context_id: str | None) -> Object:
        parts = [tagged_part(part, self.part_tags) for part in message.parts]
        return message_fields(message, task_id, context_id, kind="message", role=message.role, parts=parts)

    def artifact(self, artifact: Artifact, index: int) -> Object:
        parts = [tagged_part(part, self.part_tags) for part in artifact.parts]
        return artifact_fields(
            artifact, artifactId=artifact.id, extensions=list(artifact.extensions) or None, parts=parts
        )

    def status_event(self, task: Task, view: TaskView) -> Object:
        return {
            "kind": "status-update",
            **self.event_ids(task),
            "status": self.status(task),
            "final": not task.state.running,
            "metadata": task.metadata,
        }

    def artifact_event(self, task: Task, output: Output, index: int) -> Object:
        return {
            "kind": "artifact-update",
            **self.event_ids(task),
            "artifact": self.artifact(output.artifact, index),
            "append": output.append,
            "lastChunk": output.last,
        }
