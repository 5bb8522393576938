"""A2A 0.1, in which the client names the task."""

from collections.abc import Mapping
from typing import ClassVar

from isthmus.adapters.a2a.wire.codec import Codec, Object, artifact_fields, tagged_part, webhook_fields
from isthmus.adapters.a2a.wire.errors import Fault, fault_of
from isthmus.adapters.a2a.wire.fields import Fields, present
from isthmus.adapters.a2a.wire.params import caller_message, push_config, steering
from isthmus.adapters.a2a.wire.requests import GetPush, Operation, ProtocolVersion, PushConfig, Request, Send, SetPush
from isthmus.gateway.errors import Refusal, WrongState
from isthmus.gateway.tasks.events import Output
from isthmus.gateway.tasks.parts import Artifact, Message
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import Task, TaskView

_STAND_INS = {State.REJECTED: State.FAILED, State.AUTH_REQUIRED: State.INPUT_REQUIRED}
_INVALID_TASK_STATE = -32009
_CODES = {
    Fault.UNAUTHENTICATED: -32007,
    Fault.PERMISSION_DENIED: -32008,
    Fault.RATE_LIMITED: -32010,
    Fault.UNAVAILABLE: -32011,
    Fault.VERSION_NOT_SUPPORTED: Fault.UNSUPPORTED_OPERATION.code,
}


class V01(Codec):
    """The codec of 0.1."""

    protocol_version: ClassVar[ProtocolVersion] = "0.1"
    methods: ClassVar[Mapping[str, Operation]] = {
        "tasks/send": "send",
        "tasks/sendSubscribe": "stream",
        "tasks/get": "get",
        "tasks/cancel": "cancel",
        "tasks/resubscribe": "subscribe",
        "tasks/pushNotification/set": "set_push",
        "tasks/pushNotification/get": "get_push",
    }

    def request(self, operation: Operation, params: Fields) -> Request:
        match operation:
            case "send" | "stream":
                return self._send(params, operation == "stream")
            case "set_push":
                config = push_config(
                    params.required_child("pushNotificationConfig"), self.protocol_version, named=False
                )
                return SetPush(params.required_line("id"), config)
            case "get_push":
                return GetPush(params.required_line("id"), None)
        return super().request(operation, params)

    def _send(self, params: Fields, stream: bool) -> Send:
        message, push = params.required_child("message"), params.child("pushNotification")
        skill, max_cost = steering(params, message)
        return Send(
            caller_message(message, strict=False),
            stream,
            alias=params.line("id"),
            context_id=params.line("sessionId"),
            history_length=params.count("historyLength"),
            metadata=params.metadata(),
            skill=skill,
            max_cost=max_cost,
            push=push_config(push, self.protocol_version, named=False) if push else None,
            output_modes=params.lines("acceptedOutputModes"),
            identified=message.line("messageId") is not None,
        )

    def send_params(self, send: Send) -> Object:
        return present(
            id=send.task_id or send.alias or send.message.id,
            sessionId=send.context_id,
            message=self.message(send.message, None, None),
            historyLength=send.history_length,
            acceptedOutputModes=list(send.output_modes) or None,
            metadata=send.metadata,
        )

    def task(self, view: TaskView, history_length: int | None = None, *, artifacts: bool = True) -> Object:
        shown = super().task(view, history_length, artifacts=artifacts)
        return with_fasta2a_files(shown) if view.task.alias else shown

    def push_config(self, task: Task, config: PushConfig) -> Object:
        return {"id": task.alias or task.id, "pushNotificationConfig": webhook_fields(config)}

    def error(self, refusal: Refusal) -> Object:
        fault = fault_of(refusal)
        wrong_state = isinstance(refusal, WrongState) and fault is Fault.UNSUPPORTED_OPERATION
        return {"code": _INVALID_TASK_STATE if wrong_state else _CODES.get(fault, fault.code), "message": str(refusal)}

    def opening(self, view: TaskView, history_length: int | None) -> list[Object]:
        """There is no event for a whole task, so it is told as its artifacts and its status."""
        task = view.task
        outputs = self.replayed(view)
        status = self.status_event(task, view)
        return [status, *outputs] if task.state.running else [*outputs, status]

    def task_ids(self, task: Task) -> Object:
        return {"id": task.alias or task.id, "sessionId": task.context_id}

    def state(self, task: Task) -> str:
        return _STAND_INS.get(task.state, task.state).value

    def message(self, message: Message, task_id: str | None, context_id: str | None) -> Object:
        parts = [tagged_part(part, ("type",)) for part in message.parts]
        return present(role=message.role, parts=parts, metadata=message.metadata)

    def artifact(self, artifact: Artifact, index: int) -> Object:
        return artifact_fields(artifact, index=index, parts=[tagged_part(part, ("type",)) for part in artifact.parts])

    def status_event(self, task: Task, view: TaskView) -> Object:
        final = not task.state.running
        return {"id": task.alias or task.id, "status": self.status(task), "final": final, "metadata": task.metadata}

    def artifact_event(self, task: Task, output: Output, index: int) -> Object | None:
        artifact = self.artifact(output.artifact, index) | {"append": output.append, "lastChunk": output.last}
        return {"id": task.alias or task.id, "artifact": artifact}


def with_fasta2a_files(task: Object) -> Object:
    """Repeats each file under fasta2a's names, without which that client refuses the whole task."""
    for holder in (*task.get("artifacts", ()), *task.get("history", ()), task["status"].get("message", {})):
        for part in holder.get("parts", ()):
            if file := part.get("file"):
                file.setdefault("mimeType", "application/octet-stream")
                file |= present(data=file.get("bytes"), url=file.get("uri"))
    return task
