"""What a remote agent sends back, in any version and binding, read as its author meant it."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from isthmus.adapters.a2a.wire.activity import calls_noted, separated
from isthmus.adapters.a2a.wire.chunks import Chunks
from isthmus.adapters.a2a.wire.content import read_role, read_state
from isthmus.adapters.a2a.wire.errors import Fault
from isthmus.adapters.a2a.wire.fields import Fields
from isthmus.adapters.a2a.wire.questions import is_interrupt
from isthmus.adapters.a2a.wire.remote_content import MAX_REMOTE_ID, objects, optional, remote_artifact, remote_message
from isthmus.adapters.a2a.wire.requests import OLDER, ProtocolVersion
from isthmus.adapters.a2a.wire.speech import Speech
from isthmus.adapters.a2a.wire.surrogates import Surrogates
from isthmus.gateway.errors import Invalid
from isthmus.gateway.hashing import short_hash
from isthmus.gateway.json import Json, loads
from isthmus.gateway.tasks.events import Output
from isthmus.gateway.tasks.parts import Artifact, Message, Part, Text
from isthmus.gateway.tasks.states import State

_MAX_ERROR = 1000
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
    activity: tuple[Part, ...] = ()
    """Thoughts and tool calls, taken out of the message and the outputs."""
    standalone: bool = False
    """It is a message of its own, and not a status."""
    history: tuple[Message, ...] = ()
    """For a task that has stopped: what its history shows the agent to have said since the caller last spoke."""
    abridged: bool = False
    """The history is one message of the agent's, which is all that most requests ask for."""
    recalled: bool = False
    """The status had no message, so `message` is from the history."""
    refusal: str | None = None
    """For a question that stands: why the reply to it was not taken."""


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
        self._chunks = Chunks(known)
        self._surrogates = Surrogates()
        self._activity: list[Part] = []
        self._interrupts: tuple[Part, ...] = ()
        self._at_index: dict[int, str] = {}
        self._task_id: str | None = None

    def read(self, body: bytes, status: int = 200) -> Update:
        """`body` is a response's, or one event's data. Raises `RemoteError`, or `Invalid` if it is not A2A."""
        failed = not 200 <= status < 300
        try:
            value = self._parsed(body)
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

    def _parsed(self, body: bytes) -> Json:
        try:
            return loads(body, self._max_depth)
        except Invalid:
            return loads(self._surrogates.mended(body), self._max_depth)

    def _update(self, result: Fields) -> Update:
        if result.get("status") is None:
            for name in ("task", "statusUpdate", "artifactUpdate", "message"):
                if inner := result.child(name):
                    result = inner
                    break
        self._activity = []
        task_id = result.line("taskId", MAX_REMOTE_ID)
        context_id = result.line("contextId", MAX_REMOTE_ID) or result.line("sessionId", MAX_REMOTE_ID)
        if result.get("status") is None and result.get("artifact") is None:
            return self._standalone(result, task_id, context_id)
        event = task_id or result.get("artifact") is not None or result.get("final") is not None
        whole = not event or result.get("artifacts") is not None
        task_id = task_id or result.line("id", MAX_REMOTE_ID)
        if artifact := result.child("artifact"):
            outputs = self._outputs([artifact], result)
        else:
            outputs = self._outputs(objects(result, "artifacts"), None)
        state, stated = self._status(result)
        stopped = state is not None and not state.running
        history = _last_turn(result, state) if stopped else ()
        message = self._words(state, stated, history)
        metadata = optional(result.metadata)
        return Update(
            task_id,
            context_id,
            state,
            message,
            outputs,
            stopped or bool(optional(result.flag, "final")),
            metadata,
            whole,
            _stamp(result, message) if state and state.paused else None,
            (*self._activity, *calls_noted(metadata)),
            history=history,
            abridged=stopped and [read_role(each) for each in objects(result, "history")] == ["agent"],
            recalled=stated is None and bool(history) and not (state and state.paused and self._interrupts),
        )

    def _standalone(self, result: Fields, task_id: str | None, context_id: str | None) -> Update:
        if result.get("parts") is None and result.get("content") is None and result.get("role") is None:
            raise Invalid("The reply is not an A2A task, message or event.")
        alone = self._task_id is None
        echo = not alone and read_role(result) == "user"
        message = None if echo else _content(remote_message(result), None, self._activity)
        state = State.COMPLETED if alone else None
        return Update(task_id, context_id, state, message, final=alone, activity=tuple(self._activity), standalone=True)

    def _status(self, result: Fields) -> tuple[State | None, Message | None]:
        status = result.get("status")
        if isinstance(status, dict):
            state, message = read_state(status.get("state")), _note(result.required_child("status"))
        else:
            state, message = read_state(status), _note(result)
        return state, _content(message, state, self._activity)

    def _words(self, state: State | None, message: Message | None, history: tuple[Message, ...]) -> Message | None:
        if state and state.paused and self._interrupts:
            # Its message is then only the last of its conversation, which may be the caller's own.
            return Message("agent", self._interrupts)
        # Some servers keep their agent's last words only in the history.
        if message is None and history and not (state is State.COMPLETED and self._chunks):
            message = Speech(history).whole()
        if message and state is State.COMPLETED and self._chunks.repeats(message.parts):
            return None
        return message

    def _outputs(self, artifacts: list[Fields], event: Fields | None) -> tuple[Output, ...]:
        if artifacts and not event:
            self._chunks = Chunks()
        outputs: list[Output] = []
        listed: set[str] = set()
        for position, fields in enumerate(artifacts):
            flags = event if event and fields.get("append") is None and fields.get("lastChunk") is None else fields
            append, last = optional(flags.flag, "append"), optional(flags.flag, "lastChunk")
            artifact_id = optional(fields.line, "artifactId", MAX_REMOTE_ID) or self._unnamed(fields, bool(append))
            if artifact_id in listed and not append:
                artifact_id = f"{artifact_id}-{position}"
            listed.add(artifact_id)
            artifact = remote_artifact(fields, artifact_id)
            parts, activity = separated(artifact.parts, artifact.metadata)
            self._activity += activity
            if parts and is_interrupt(artifact):
                self._interrupts = parts
            elif parts or (append and artifact_id in self._chunks):
                # ProtoJSON leaves out a false `lastChunk`, so in an event its absence promises nothing.
                output = self._chunks.output(replace(artifact, parts=parts), append, bool(last))
                if output:
                    outputs.append(output if event else replace(output, last=True))
        return tuple(outputs)

    def _unnamed(self, artifact: Fields, append: bool) -> str:
        """An id for an artifact of 0.1, where many agents leave every index at 0 and name only a first chunk."""
        index = optional(artifact.count, "index") or 0
        if not append or index not in self._at_index:
            name = "".join(filter(str.isprintable, (optional(artifact.text, "name") or "")[:100])) or "artifact"
            self._at_index[index] = f"{name}-{index}" if index else name
        return self._at_index[index]


def _content(message: Message | None, state: State | None, activity: list[Part]) -> Message | None:
    """The message less its thoughts and tool calls, which are added to `activity`."""
    if message is None:
        return None
    parts, found = separated(message.parts, message.metadata, asking=bool(state and state.paused))
    activity += found
    return replace(message, parts=parts) if parts else None


def _last_turn(task: Fields, state: State | None) -> tuple[Message, ...]:
    own = takewhile(lambda message: read_role(message) == "agent", reversed(objects(task, "history")))
    messages = (_content(remote_message(message), state, []) for message in reversed(list(own)))
    return tuple(filter(None, messages))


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
            return remote_message(message)
    text = value if isinstance(value, str) else holder.get("error")
    return Message("agent", (Text(text),)) if text and isinstance(text, str) else None


def _error(body: Json, status: int, protocol_version: ProtocolVersion) -> RemoteError:
    error = body.get("error") if isinstance(body, dict) else None
    if not isinstance(error, dict):
        error = {"message": error}
    code, message, details = error.get("code"), error.get("message"), error.get("details")
    fault = _BY_CODE.get(code) if isinstance(code, int | float) else None
    if fault is Fault.VERSION_NOT_SUPPORTED and protocol_version in OLDER:
        # Before 1.0 that number meant a task in the wrong state.
        fault = Fault.UNSUPPORTED_OPERATION
    if fault is Fault.EXTENSION_SUPPORT_REQUIRED and protocol_version in ("0.1", "plain"):
        fault = Fault.PERMISSION_DENIED
    for detail in details if isinstance(details, list) else ():
        if isinstance(detail, dict) and isinstance(reason := detail.get("reason"), str):
            fault = Fault.__members__.get(reason, fault)
    if not isinstance(message, str) or not message:
        message = f"The agent answered with an error and no reason (HTTP {status})."
    if fault is Fault.EXTENSION_SUPPORT_REQUIRED:
        message = f"It requires an extension, which an A2A caller must name in A2A-Extensions (-32008). {message}"
    return RemoteError(message, status, fault)
