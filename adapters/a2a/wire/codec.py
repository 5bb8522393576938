"""What a version of A2A must be able to read and write, and the writing that they share."""

from __future__ import annotations

import base64
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

from isthmus.adapters.a2a.wire.content import WRAPPED
from isthmus.adapters.a2a.wire.errors import fault_of
from isthmus.adapters.a2a.wire.fields import Fields, present
from isthmus.adapters.a2a.wire.requests import (
    Cancel,
    Get,
    Operation,
    ProtocolVersion,
    PushConfig,
    Request,
    Send,
    Subscribe,
)
from isthmus.gateway.clock import iso
from isthmus.gateway.errors import Refusal
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.events import Output
from isthmus.gateway.tasks.parts import Artifact, Data, Message, Part, Text
from isthmus.gateway.tasks.task import Task, TaskView

Object = dict[str, Json]
_PIECE = 3 * 65_536


class Codec(ABC):
    """One version. Its results are plain JSON, which `Call.reply` puts in the binding's envelope.

    A server needs `task`, `sent`, `push_config` and, for the operations that only some versions have,
    `push_configs`, `deleted` and `v10.task_page`. `Stream` and `notification` call the rest.
    """

    protocol_version: ClassVar[ProtocolVersion]
    methods: ClassVar[Mapping[str, Operation]]

    def request(self, operation: Operation, params: Fields) -> Request:
        """Reads a request's parameters. Raises `Invalid`."""
        task_id = params.required_line("id")
        if operation == "get":
            return Get(task_id, params.count("historyLength"))
        return Cancel(task_id) if operation == "cancel" else Subscribe(task_id)

    @abstractmethod
    def send_params(self, send: Send) -> Object:
        """The parameters with which to call a remote agent. A push config is not passed on."""

    def task(self, view: TaskView, history_length: int | None = None, *, artifacts: bool = True) -> Object:
        """The result of a get or a cancel. With no `history_length` it has the whole history."""
        task = view.task
        shown = self.task_ids(task)
        shown["status"] = self.status(task)
        if artifacts:
            shown["artifacts"] = [self.artifact(artifact, index) for index, artifact in enumerate(view.artifacts)]
        if history_length != 0:
            history = view.history[-history_length:] if history_length else view.history
            shown["history"] = [self.message(message, task.id, task.context_id) for message in history]
        shown["metadata"] = task.metadata
        return shown

    def sent(self, view: TaskView, history_length: int | None = None) -> Object:
        """The result of a send."""
        return self.task(view, history_length)

    @abstractmethod
    def push_config(self, task: Task, config: PushConfig) -> Object:
        """The result of setting or getting a webhook, without its secrets."""

    def push_configs(self, task: Task, configs: Sequence[PushConfig]) -> Json:
        """The result of listing webhooks."""
        return [self.push_config(task, config) for config in configs]

    def deleted(self) -> Json:
        """The result of deleting a webhook."""
        return None

    def error(self, refusal: Refusal) -> Object:
        """A JSON-RPC error object."""
        return {"code": fault_of(refusal).code, "message": str(refusal)}

    def status(self, task: Task) -> Object:
        status: Object = {"state": self.state(task), "timestamp": iso(task.updated_at)}
        if (message := task.status.message) and message.parts:
            status["message"] = self.message(message, task.id, task.context_id)
        return status

    def opening(self, view: TaskView, history_length: int | None) -> list[Object]:
        """A stream's first events."""
        return [self.sent(view, history_length)]

    def replayed(self, view: TaskView) -> list[Object]:
        """The artifacts so far, as events."""
        outputs = (Output(artifact, last=not view.task.state.running) for artifact in view.artifacts)
        events = (self.artifact_event(view.task, output, index) for index, output in enumerate(outputs))
        return [event for event in events if event]

    @abstractmethod
    def task_ids(self, task: Task) -> Object: ...

    @abstractmethod
    def state(self, task: Task) -> str: ...

    @abstractmethod
    def message(self, message: Message, task_id: str | None, context_id: str | None) -> Object: ...

    @abstractmethod
    def artifact(self, artifact: Artifact, index: int) -> Object: ...

    @abstractmethod
    def status_event(self, task: Task, view: TaskView) -> Object:
        """`task` is as it stood at the event."""

    @abstractmethod
    def artifact_event(self, task: Task, output: Output, index: int) -> Object | None: ...


def encoded(content: bytes | None) -> str | None:
    """In pieces, between which other threads can run."""
    if content is None:
        return None
    return "".join([base64.b64encode(content[at : at + _PIECE]).decode() for at in range(0, len(content), _PIECE)])


def tagged_part(part: Part, tags: tuple[str, ...]) -> Object:
    """A part as it was before 1.0, with its kind under each name in `tags`."""
    metadata = part.metadata
    content: Json
    if isinstance(part, Text):
        kind, content = "text", part.text
    elif isinstance(part, Data):
        kind, content = "data", part.data
        if not isinstance(content, dict):
            content, metadata = {"value": content}, {**(metadata or {}), WRAPPED: True}
    else:
        url = part.url if part.content is None else None
        kind, content = "file", present(name=part.name, mimeType=part.media_type, bytes=encoded(part.content), uri=url)
    shown: Object = dict.fromkeys(tags, kind)
    shown[kind] = content
    if metadata:
        shown["metadata"] = metadata
    return shown


def message_fields(message: Message, task_id: str | None, context_id: str | None, **own: Json) -> Object:
    """A message of 0.2 or later, with the version's `own` fields."""
    return present(
        **own,
        messageId=message.id,
        taskId=task_id,
        contextId=context_id,
        metadata=message.metadata,
        extensions=list(message.extensions) or None,
        referenceTaskIds=list(message.references) or None,
    )


def artifact_fields(artifact: Artifact, **own: Json) -> Object:
    return present(**own, name=artifact.name, description=artifact.description, metadata=artifact.metadata)


def webhook_fields(config: PushConfig) -> Object:
    """A webhook as it was shown before 1.0."""
    return present(id=config.id, url=config.url, authentication={"schemes": [config.scheme]} if config.scheme else None)
