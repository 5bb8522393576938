"""A2A 1.0, whose JSON is the same over JSON-RPC and HTTP+JSON."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import ClassVar

from isthmus.adapters.a2a.wire.codec import Codec, Object, artifact_fields, encoded, message_fields
from isthmus.adapters.a2a.wire.content import read_state
from isthmus.adapters.a2a.wire.errors import error_details, fault_of
from isthmus.adapters.a2a.wire.fields import Fields, present
from isthmus.adapters.a2a.wire.params import configured_send, push_config
from isthmus.adapters.a2a.wire.requests import (
    DeletePush,
    GetCard,
    GetPush,
    ListPush,
    ListTasks,
    Operation,
    ProtocolVersion,
    PushConfig,
    Request,
    Send,
    SetPush,
)
from isthmus.gateway.errors import Refusal
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.events import Output
from isthmus.gateway.tasks.parts import Artifact, Data, Message, Part, Text
from isthmus.gateway.tasks.task import Task, TaskView

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_PAGE = 100
_MAX_PAGE_TOKEN = 2048


class V10(Codec):
    """The codec of 1.0."""

    protocol_version: ClassVar[ProtocolVersion] = "1.0"
    methods: ClassVar[Mapping[str, Operation]] = {
        "SendMessage": "send",
        "SendStreamingMessage": "stream",
        "GetTask": "get",
        "CancelTask": "cancel",
        "SubscribeToTask": "subscribe",
        "ListTasks": "list",
        "CreateTaskPushNotificationConfig": "set_push",
        "GetTaskPushNotificationConfig": "get_push",
        "ListTaskPushNotificationConfigs": "list_push",
        "DeleteTaskPushNotificationConfig": "delete_push",
        "GetExtendedAgentCard": "card",
    }

    def request(self, operation: Operation, params: Fields) -> Request:
        match operation:
            case "send" | "stream":
                return configured_send(params, operation == "stream", self.protocol_version)
            case "list":
                return _list_tasks(params)
            case "set_push":
                return SetPush(params.required_line("taskId"), push_config(params, self.protocol_version))
            case "get_push":
                return GetPush(params.required_line("taskId"), params.required_line("id"))
            case "list_push":
                return ListPush(params.required_line("taskId"))
            case "delete_push":
                return DeletePush(params.required_line("taskId"), params.required_line("id"))
            case "card":
                return GetCard()
        return super().request(operation, params)

    def send_params(self, send: Send) -> Object:
        settings = present(
            acceptedOutputModes=list(send.output_modes) or None,
            returnImmediately=not send.blocking or None,
            historyLength=send.history_length,
        )
        message = self.message(send.message, send.task_id, send.context_id)
        return present(message=message, configuration=settings or None, metadata=send.metadata)

    def sent(self, view: TaskView, history_length: int | None = None) -> Object:
        return {"task": self.task(view, history_length)}

    def push_config(self, task: Task, config: PushConfig) -> Object:
        authentication = {"scheme": config.scheme} if config.scheme else None
        return present(id=config.id, taskId=task.id, url=config.url, authentication=authentication)

    def push_configs(self, task: Task, configs: Sequence[PushConfig]) -> Json:
        return {"configs": super().push_configs(task, configs), "nextPageToken": ""}

    def deleted(self) -> Json:
        return {}

    def error(self, refusal: Refusal) -> Object:
        return super().error(refusal) | {"data": error_details(fault_of(refusal))}

    def task_ids(self, task: Task) -> Object:
        return {"id": task.id, "contextId": task.context_id}

    def state(self, task: Task) -> str:
        return f"TASK_STATE_{task.state.name}"

    def message(self, message: Message, task_id: str | None, context_id: str | None) -> Object:
        parts = [_part(part) for part in message.parts]
        return message_fields(message, task_id, context_id, role=f"ROLE_{message.role.upper()}", parts=parts)

    def artifact(self, artifact: Artifact, index: int) -> Object:
        return artifact_fields(
            artifact,
            artifactId=artifact.id,
            extensions=list(artifact.extensions) or None,
            parts=[_part(part) for part in artifact.parts],
        )

    def status_event(self, task: Task, view: TaskView) -> Object:
        ids = {"taskId": task.id, "contextId": task.context_id}
        return {"statusUpdate": {**ids, "status": self.status(task), "metadata": task.metadata}}

    def artifact_event(self, task: Task, output: Output, index: int) -> Object:
        ids = {"taskId": task.id, "contextId": task.context_id}
        artifact = self.artifact(output.artifact, index)
        return {"artifactUpdate": {**ids, "artifact": artifact, "append": output.append, "lastChunk": output.last}}


def task_page(request: ListTasks, views: Sequence[TaskView], next_token: str | None, total: int) -> Object:
    """The result of `ListTasks`, which only 1.0 has. `total` counts the matching tasks on every page."""
    tasks = [V10().task(view, request.history_length, artifacts=request.include_artifacts) for view in views]
    return {"tasks": tasks, "nextPageToken": next_token or "", "pageSize": request.page_size, "totalSize": total}


def _part(part: Part) -> Object:
    shown: Object
    if isinstance(part, Text):
        shown = {"text": part.text}
    elif isinstance(part, Data):
        shown = {"data": part.data}
    else:
        shown = present(raw=encoded(part.content), url=part.url if part.content is None else None, filename=part.name)
    if part.media_type:
        shown["mediaType"] = part.media_type
    if part.metadata:
        shown["metadata"] = part.metadata
    return shown


def _list_tasks(params: Fields) -> ListTasks:
    status = params.get("status")
    state = read_state(params.count("status") if isinstance(status, str) and status.isdecimal() else status)
    if state is None and status not in (None, "", 0, "0", "TASK_STATE_UNSPECIFIED"):
        raise params.invalid("status", "must be a task state, such as TASK_STATE_WORKING")
    size = params.count("pageSize")
    if size is not None and not 1 <= size <= _MAX_PAGE:
        raise params.invalid("pageSize", f"must be from 1 to {_MAX_PAGE}")
    return ListTasks(
        params.line("contextId"),
        state,
        size or ListTasks().page_size,
        params.line("pageToken", _MAX_PAGE_TOKEN),
        params.count("historyLength"),
        _instant(params, "statusTimestampAfter"),
        bool(params.flag("includeArtifacts")),
    )


def _instant(params: Fields, name: str) -> int | None:
    if (written := params.line(name)) is None:
        return None
    try:
        moment = datetime.fromisoformat(written)
    except ValueError:
        raise params.invalid(name, "must be a time such as 2026-01-31T09:30:00Z") from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(milliseconds=1)
