"""What a remote agent sends back, in any version and binding."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from isthmus.adapters.a2a.wire.content import read_message, read_parts, read_role, read_state
from isthmus.adapters.a2a.wire.errors import Fault
from isthmus.adapters.a2a.wire.fields import Fields
from isthmus.adapters.a2a.wire.requests import OLDER, ProtocolVersion
from isthmus.gateway.errors import Invalid
from isthmus.gateway.hashing import short_hash
from isthmus.gateway.json import Json, loads
from isthmus.gateway.tasks.events import Output
from isthmus.gateway.tasks.parts import Artifact, Message, Part, Text
from isthmus.gateway.tasks.states import State

_MAX_ERROR = 1000
_MAX_REMOTE_ID = 2048
_BY_CODE: dict[float, Fault] = {
    fault.code: fault for fault in reversed(Fault) if fault.code != Fault.UNAUTHENTICATED.code
}


class Update(Struct, frozen=True):
    """A task, a message or an event. Apply its `outputs`, then its `state` and `message`."""

    task_id: str | None = None
    context_id: str | None = None
    state: State | None = None
    """None if it tells of no state, or of one that is unknown. A message outside any task is `completed`."""
    message: Message | None = None
    """The question, progress or reason; or, when completed, an answer that no artifact holds. Never without parts."""
    outputs: tuple[Output, ...] = ()
    """A whole task lists every artifact so far, each replacing any earlier one of the same id.

    `append` is never set on an artifact's first chunk, but `last` may never be set on its last.
    """
    final: bool = False
    """No more will come on this stream."""
    metadata: dict[str, Json] | None = None
    whole: bool = False
    """It is the task as it stands, rather than news of it."""
    stamp: str | None = None
    """For a question: what tells it from the same words asked again, if the agent gives anything that does."""


class RemoteError(Exception):
    """The agent answered with an error. The text is the remote's own, and no more to be trusted than an answer."""

    def __init__(self, message: str, status: int, fault: Fault | None = None) -> None:
        super().__init__(message[:_MAX_ERROR])
        self.status = status
        self.fault = fault
        self.retry_after: int | None = None

    @property
    def wrong_interface(self) -> bool:
        """Nothing at that URL knows the request, so it did not run and another interface may be tried."""
        if self.fault in (Fault.METHOD_NOT_FOUND, Fault.VERSION_NOT_SUPPORTED):
            return True
        return self.status in (404, 405) and self.fault is not Fault.TASK_NOT_FOUND


class Replies:
    """Reads the replies and events of one remote task, in order. It remembers just enough to mend them."""

    def __init__(self, protocol_version: ProtocolVersion, max_depth: int, known: Iterable[Artifact] = ()) -> None:
        """`known` are the artifacts from before the last question, which later chunks may continue."""
        self._protocol_version = protocol_version
        self._max_depth = max_depth
        self._texts: dict[str, hashlib.blake2b] = {each.id: hashlib.blake2b(_text(each.parts)) for each in known}
        self._at_index: dict[int, str] = {}
        self._task_id: str | None = None

    def read(self, body: bytes, status: int = 200) -> Update:
        """`body` is a response's, or one event's data. Raises `RemoteError`, or `Invalid` if it is not A2A."""
        failed = not 200 <= status < 300
        try:
            value = loads(body, self._max_depth)
        except Invalid:
            if not failed:
                raise
            value = None
        if failed or (isinstance(value, dict) and value.get("error") and "status" not in value):
            raise _error(value, status, self._protocol_version)
        reply = Fields(value, "reply")
        update = self._update(reply.child("result") or reply)
        self._task_id = update.task_id or self._task_id
        return update

    def _update(self, result: Fields) -> Update:
        if result.get("status") is None:
            for name in ("task", "statusUpdate", "artifactUpdate", "message"):
                if inner := result.child(name):
                    result = inner
                    break
        task_id = result.line("taskId", _MAX_REMOTE_ID)
        context_id = result.line("contextId", _MAX_REMOTE_ID) or result.line("sessionId", _MAX_REMOTE_ID)
        if result.get("status") is None and result.get("artifact") is None:
            if result.get("parts") is None and result.get("content") is None and result.get("role") is None:
                raise Invalid("The reply is not an A2A task, message or event.")
            alone = self._task_id is None
            return Update(task_id, context_id, State.COMPLETED if alone else None, _message(result), final=alone)
        event = task_id or result.get("artifact") is not None or result.get("final") is not None
        whole = not event or result.get("artifacts") is not None
        task_id = task_id or result.line("id", _MAX_REMOTE_ID)
        if artifact := result.child("artifact"):
            outputs = self._outputs([artifact], result)
        else:
            outputs = self._outputs(result.children("artifacts"), None)
        state, message = self._status(result)
        final = bool(result.flag("final")) or (state is not None and not state.running)
        stamp = _stamp(result, message) if state and state.paused else None
        return Update(task_id, context_id, state, message, outputs, final, result.metadata(), whole, stamp)

    def _status(self, result: Fields) -> tuple[State | None, Message | None]:
        status = result.get("status")
        if isinstance(status, dict):
            state, message = read_state(status.get("state")), _note(result.required_child("status"))
        else:
            state, message = read_state(status), _note(result)
        # Some servers keep their agent's last words only in the history.
        speaks = state is not None and not state.running and not (state is State.COMPLETED and self._texts)
        if message is None and speaks and (history := result.children("history")):
            message = _message(history[-1]) if read_role(history[-1]) == "agent" else None
        if message and state is State.COMPLETED and self._repeats_an_artifact(message):
            message = None
        return state, message

    def _repeats_an_artifact(self, message: Message) -> bool:
        if not self._texts or not all(isinstance(part, Text) for part in message.parts):
            return False
        digest = hashlib.blake2b(_text(message.parts)).digest()
        return any(text.digest() == digest for text in self._texts.values())

    def _outputs(self, artifacts: list[Fields], event: Fields | None) -> tuple[Output, ...]:
        outputs: list[Output] = []
        listed: set[str] = set()
        for position, fields in enumerate(artifacts):
            flags = event if event and fields.get("append") is None and fields.get("lastChunk") is None else fields
            append, last = bool(flags.flag("append")), flags.flag("lastChunk")
            artifact_id = fields.line("artifactId", _MAX_REMOTE_ID) or self._unnamed(fields, append)
            if artifact_id in listed and not append:
                artifact_id = f"{artifact_id}-{position}"
            append = append and artifact_id in (self._texts if event else listed)
            parts = read_parts(fields, keep_unknown=True)
            if not parts and not append:
                continue
            listed.add(artifact_id)
            if not append:
                self._texts[artifact_id] = hashlib.blake2b()
            self._texts[artifact_id].update(_text(parts))
            artifact = Artifact(artifact_id, parts, fields.text("name"), fields.text("description"), fields.metadata())
            output = Output(artifact, append)
            # ProtoJSON leaves out a false `lastChunk`, so in an event its absence promises nothing.
            outputs.append(replace(output, last=bool(last)) if event else output)
        return tuple(outputs)

    def _unnamed(self, artifact: Fields, append: bool) -> str:
        """An id for an artifact of 0.1, where many agents leave every index at 0 and name only a first chunk."""
        index = artifact.count("index") or 0
        if not append or index not in self._at_index:
            name = "".join(filter(str.isprintable, (artifact.text("name") or "")[:100])) or "artifact"
            self._at_index[index] = f"{name}-{index}" if index else name
        return self._at_index[index]


def _text(parts: tuple[Part, ...]) -> bytes:
    """Without white space, which agents trim or add when they repeat themselves."""
    return b"".join(b"".join(part.text.encode().split()) for part in parts if isinstance(part, Text))


def _stamp(result: Fields, question: Message | None) -> str | None:
    status = result.get("status")
    status = status if isinstance(status, dict) else {}
    message = status.get("message")
    # An id holds between a stream's event and the stored task, where a time may be written differently.
    mark = (
        (isinstance(message, dict) and message.get("messageId")) or status.get("timestamp") or result.get("updatedAt")
    )
    return short_hash(repr((mark, question and question.text))) if mark else None


def _note(holder: Fields) -> Message | None:
    value = holder.get("message")
    if isinstance(value, dict):
        message = holder.required_child("message")
        # Plain agents echo the request as their task's `message`.
        if read_role(message) != "user" or holder.get("status") is None:
            return _message(message)
    text = value if isinstance(value, str) else holder.get("error")
    return Message("agent", (Text(text),)) if text and isinstance(text, str) else None


def _message(message: Fields) -> Message | None:
    parts = read_parts(message, keep_unknown=True)
    return read_message(message, "agent", parts) if parts else None


def _error(body: Json, status: int, protocol_version: ProtocolVersion) -> RemoteError:
    error = body.get("error") if isinstance(body, dict) else None
    if not isinstance(error, dict):
        error = {"message": error}
    code, message, details = error.get("code"), error.get("message"), error.get("details")
    fault = _BY_CODE.get(code) if isinstance(code, int | float) else None
    if fault is Fault.VERSION_NOT_SUPPORTED and protocol_version in OLDER:
        # Before 1.0 that number meant a task in the wrong state.
        fault = Fault.UNSUPPORTED_OPERATION
    for detail in details if isinstance(details, list) else ():
        if isinstance(detail, dict) and isinstance(reason := detail.get("reason"), str):
            fault = Fault.__members__.get(reason, fault)
    if not isinstance(message, str) or not message:
        message = f"The agent answered with an error and no reason (HTTP {status})."
    return RemoteError(message, status, fault)
