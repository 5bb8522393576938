"""A task as it is stored, and as a caller sees it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import cast, get_args

from msgspec import Struct
from msgspec.structs import replace

from isthmus.gateway.clock import now
from isthmus.gateway.errors import Failure
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.json import Json
from isthmus.gateway.names import card_of
from isthmus.gateway.phrases import quotation
from isthmus.gateway.tasks.events import Entry, Event, Flagged, Output, Received, Status, Usage
from isthmus.gateway.tasks.parts import (
    ANSWER,
    TRANSCRIPT,
    Artifact,
    File,
    Message,
    Part,
    Text,
    answer_text,
    data_of,
    files_of,
    new_id,
    parts_of,
    wording,
)
from isthmus.gateway.tasks.states import MOVES, State


class Task(Struct, kw_only=True, omit_defaults=True):
    """One call to one agent. A run is a root task and all the tasks under it. Times are Unix milliseconds."""

    id: str
    root_id: str
    context_id: str
    agent: str
    """A card's name, or `card.tool` for one tool of an `mcp` card."""
    card: str
    """The digest of the card that the task began with, and keeps."""
    caller: Caller
    status: Status
    created_at: int
    updated_at: int
    parent_id: str | None = None
    follows: bool = False
    """Whether the context was named by the sender, and so may hold earlier tasks."""
    alias: str | None = None
    """The id that an A2A 0.1 client chose."""
    max_cost: int | None = None
    """The caller's own cap."""
    trace: str | None = None
    """The W3C `traceparent` that the request came with."""
    usage: Usage = Usage()
    worked: int = 0
    """Milliseconds spent working rather than waiting."""
    tainted: bool = False
    ran: bool = False
    """Whether any work was done. A task that is stopped before then is `rejected` rather than `failed`."""
    passed: tuple[str, ...] = ()
    """Digests of the caller's messages that have passed the guards and approvals. A context remembers no others."""
    seq: int = 0
    """The number of the last entry in its log."""
    unmetered: bool = False
    """Whether its own agent could spend unseen. `usage.unmetered` also covers the tasks under it."""

    @property
    def state(self) -> State:
        return self.status.state

    @property
    def card_name(self) -> str:
        return card_of(self.agent)

    @property
    def question_id(self) -> str:
        """The id of the message that it waits to have answered. Empty if it waits for none."""
        waiting, message = self.status.waiting, self.status.message
        return message.id if waiting and message and waiting.kind == "answer" else ""

    def log(self, event: Event) -> Entry:
        """Gives `event` the next place in the log, and brings the task up to it."""
        entry = Entry(self.seq + 1, now(), event)
        if isinstance(event, Status):
            if self.seq and event.state not in MOVES[self.state]:
                raise ValueError(f"A task cannot go from {self.state} to {event.state}.")
            self.status, self.updated_at = event, entry.at
        self.seq = entry.seq
        return entry

    @property
    def metadata(self) -> dict[str, Json]:
        """What every protocol shows beside the state."""
        shown: dict[str, Json] = {"usage": self.usage.shown()}
        if self.status.stop_reason:
            shown["stop_reason"] = self.status.stop_reason
        if waiting := self.status.waiting:
            shown["waiting_for"] = waiting.kind
            if waiting.approval:
                shown["approval_id"] = waiting.approval.id
        return shown


def begin(agent: str, card: str, caller: Caller, context_id: str | None, parent: Task | None = None) -> Task:
    """A new task, with nothing in its log yet."""
    task_id, at = new_id(), now()
    return Task(
        id=task_id,
        root_id=parent.root_id if parent else task_id,
        parent_id=parent.id if parent else None,
        context_id=context_id or new_id(),
        follows=context_id is not None,
        agent=agent,
        card=card,
        caller=caller,
        status=Status(State.WORKING),
        created_at=at,
        updated_at=at,
        trace=parent.trace if parent else None,
        tainted=parent.tainted if parent else False,
    )


class TaskView:
    """A task with its log folded into history and artifacts."""

    __slots__ = ("_chunks", "_whole", "emitted", "findings", "history", "task")

    def __init__(self, task: Task, entries: Iterable[Entry] = ()) -> None:
        """`entries` are those that `task` already reflects."""
        self.task = task
        self.history: list[Message] = []
        """The caller's messages, the agent's questions and a conversation's turns."""
        self.findings: list[Flagged] = []
        self.emitted: set[str] = set()
        self._chunks: dict[str, list[Artifact]] = {}
        self._whole: list[Artifact] | None = None
        for entry in entries:
            self.fold(entry)

    def apply(self, entry: Entry) -> None:
        """Brings the view up to a newer entry."""
        self.fold(entry)
        self.task.seq = entry.seq
        if isinstance(entry.event, Status):
            self.task.status, self.task.usage, self.task.updated_at = entry.event, entry.event.usage, entry.at

    def fold(self, entry: Entry) -> None:
        """Takes in an entry that the task already reflects."""
        # Not `match`, whose class patterns are slow, for this is done three times for each entry.
        event = entry.event
        if type(event) is Status:
            if event.message and (event.state.paused or event.is_turn):
                self.history.append(event.message)
        elif type(event) is Output:
            artifact, self._whole = event.artifact, None
            if event.append and artifact.id in self._chunks:
                self._chunks[artifact.id].append(artifact)
            else:
                self._chunks[artifact.id] = [artifact]
            if event.key:
                self.emitted.add(event.key)
        elif type(event) is Received:
            self.history.append(event.message)
        elif type(event) is Flagged:
            self.findings.append(event)

    def has(self, artifact_id: str) -> bool:
        return artifact_id in self._chunks

    def chunks(self, artifact_id: str) -> list[Artifact]:
        return self._chunks.get(artifact_id, [])

    @property
    def artifacts(self) -> list[Artifact]:
        """The answer, then the others in the order in which they appeared."""
        if not self._chunks and not (self.task.state.finished and self.task.state is not State.COMPLETED):
            return []
        # Kept, since joining a long stream or writing a long transcript is not quick.
        if self._whole is None:
            whole = sorted(map(joined, self._chunks.values()), key=lambda artifact: artifact.id != ANSWER)
            self._whole = whole or _transcript_so_far(self.history)
        return list(self._whole)

    @property
    def parts(self) -> list[Part]:
        return parts_of(self.artifacts)

    @property
    def text(self) -> str:
        return answer_text(self.artifacts)

    @property
    def data(self) -> Json:
        return data_of(self.parts)

    @property
    def files(self) -> tuple[File, ...]:
        return files_of(self.parts)

    @property
    def failure(self) -> Failure:
        """Why a task that depended on this one, which did not complete, must fail."""
        reason = self.task.status.stop_reason
        return cast(Failure, reason) if reason in get_args(Failure) else "error"

    @property
    def note(self) -> str:
        """The text of the status message: a question, a reason or the latest progress."""
        message = self.task.status.message
        return message.text if message else ""


def _transcript_so_far(history: list[Message]) -> list[Artifact]:
    """For a conversation that was ended from outside, and so could not write its own. It has only what was shown."""
    if not any(message.is_turn for message in history):
        return []
    sections = []
    for message in history:
        if message.is_turn:
            about = message.metadata or {}
            audience = (
                f" (to {', '.join(map(str, about['to'])) or 'nobody'})" if isinstance(about.get("to"), list) else ""
            )
            heading = f"{about.get('turn', '')}. {message.author}{audience}"
        else:
            heading = writer(message.by) if message.role == "user" else "Asked the caller"
        sections += [f"## {' '.join(heading.split())}", quotation(wording(message.parts))]
    return [Artifact(TRANSCRIPT, (Text("\n\n".join(sections) + "\n", "text/markdown"),), TRANSCRIPT)]


def writer(by: str | None) -> str:
    """Who wrote a message on the caller's side, for a transcript."""
    return f"{by}, for the caller" if by else "caller"


def joined(chunks: list[Artifact]) -> Artifact:
    """One artifact from its chunks. Text that continues across a chunk's edge becomes one part."""
    if len(chunks) == 1:
        return chunks[0]
    runs: list[tuple[Part, list[str]]] = []
    for chunk in chunks:
        for position, part in enumerate(chunk.parts):
            if position == 0 and isinstance(part, Text) and runs and isinstance(runs[-1][0], Text):
                runs[-1][1].append(part.text)
            elif part != Text("") or not runs:
                runs.append((part, [part.text] if isinstance(part, Text) else []))
    parts = tuple(replace(part, text="".join(texts)) if texts else part for part, texts in runs)
    return replace(chunks[0], parts=parts)
