"""Every call that a conversation makes: accounted for, screened, and read in the same way whatever its kind."""

from __future__ import annotations

import dataclasses
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
from msgspec import Struct

from isthmus.gateway.errors import Failure, Stopped
from isthmus.gateway.jobs.job import CallOptions, Job
from isthmus.gateway.jobs.room import history_tokens
from isthmus.gateway.json import Json
from isthmus.gateway.kinds.conversation.card import ConversationCard
from isthmus.gateway.kinds.conversation.entries import SPENT, Spent, signed
from isthmus.gateway.kinds.conversation.participants import Participant, for_remote
from isthmus.gateway.tasks.events import Status
from isthmus.gateway.tasks.parts import Data, Message, Part, Text, answer_of, data_of, text_of
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import TaskView

_UNSETTLED = ("truncated", "max_turns", "stalled")


class CardSnapshot(Struct, frozen=True):
    """The cards as they were when the task began, so that an edit cannot change a prompt in mid-conversation."""

    kinds: dict[str, str]
    descriptions: dict[str, str]
    rooms: dict[str, int] = {}
    """The tokens of history that each model's window, and its share of the cap, allow."""


def snapshot_of(job: Job, card: ConversationCard) -> CardSnapshot:
    if not job.steps.has("~cast"):
        snapshot = CardSnapshot({}, {})
        for agent in card.callees:
            callee = job.info.catalog.callee(agent)
            snapshot.kinds[agent], snapshot.descriptions[agent] = callee.kind, " ".join(callee.description.split())
            if tokens := history_tokens(job, callee, len(card.callees)):
                snapshot.rooms[agent] = tokens
        job.steps.record("~cast", snapshot)
    kept: CardSnapshot = job.steps.recall("~cast", CardSnapshot)
    return kept


@dataclass(frozen=True)
class Response:
    """What a participant's task came to."""

    child: TaskView
    parts: tuple[Part, ...] = ()
    binding: str = ""
    """The text in which a verdict counts. There is none in an answer that was cut off or never settled."""
    failure: Failure | None = None
    note: str = ""
    asked: tuple[Part, ...] = ()

    @property
    def settled(self) -> bool:
        return self.child.task.status.stop_reason not in _UNSETTLED


def field_of(parts: Sequence[Part], name: str) -> Json:
    """One field of a structured answer, or None."""
    data = data_of(parts)
    return data.get(name) if isinstance(data, dict) else None


def context_of(seed: str, participant: Participant) -> str:
    """The same for every turn and follow-up, so that a participant that keeps its own memory finds it."""
    return str(uuid.uuid5(uuid.UUID(seed), participant.key))


async def call(
    job: Job, key: str, participant: Participant, parts: Sequence[Part], options: CallOptions, duties: str = ""
) -> Response:
    """`duties` are what an agent that is not a model card is told, since it has no use for instructions."""
    works_alone = (
        participant.role == "member" and isinstance(job.info.card, ConversationCard) and job.info.card.one_pass
    )
    if participant.kind.labels_senders:
        parts = for_remote(parts, duties, bare=works_alone)
    options = dataclasses.replace(options, duties=duties, works_alone=works_alone)
    child = await job.call(key, participant.agent, parts, options)
    task = child.task
    if not job.steps.has(SPENT + key):
        job.steps.record(SPENT + key, Spent(participant.agent, participant.role, task.usage, task.worked))
    reason = task.status.stop_reason
    said = () if reason == "guard" else signed(_output(child, participant), participant.agent)
    if task.state is not State.COMPLETED:
        response = Response(child, said, failure=child.failure, note=child.note)
    elif reason in _UNSETTLED:
        response = Response(child, said, note=child.note if reason == "truncated" else "")
    else:
        response = Response(child, said, _binding(child, participant, said))
    if len(child.history) > 1:
        response = replace(response, asked=await _asked(job, child))
    # The core has screened a function's output and a remote's. A model's would not be until another agent read it.
    return await screened(job, key, response, said) if participant.model else response


async def screened(job: Job, key: str, response: Response, parts: Sequence[Part]) -> Response:
    """`response`, or a failure with nothing in it if the guards block `parts`."""
    try:
        if parts:
            await job.guard.incoming(key, parts, f'The output of "{response.child.task.agent}"')
    except Stopped as stop:
        return replace(response, parts=(), binding="", failure=stop.reason, note=str(stop))
    return response


async def _asked(job: Job, child: TaskView) -> tuple[Part, ...]:
    """The questions that paused `child`, and the caller's answers, which its next turn must not have forgotten."""
    task = child.task
    statuses = [entry.event for entry in await job.history.log_of(task) if isinstance(entry.event, Status)]
    questions = {
        status.waiting: status.message
        for status in statuses
        if status.message and status.waiting and status.waiting.kind == "answer"
    }
    parts: list[Part] = []
    for waiting, question in questions.items():
        if answer := (await job.history.steps_of(waiting.task_id)).get(waiting.key):
            message = msgspec.convert(answer, Message)
            parts += signed(question.parts, task.agent)
            parts += (msgspec.structs.replace(part, by=message.by) for part in message.parts)
    return tuple(parts)


def _output(child: TaskView, participant: Participant) -> list[Part]:
    if participant.kind.answer_only:
        return answer_of(child.artifacts)
    parts = child.parts
    if participant.model and any(isinstance(part, Data) for part in parts):  # Its text is the same JSON.
        return [part for part in parts if not isinstance(part, Text)]
    return parts


def _binding(child: TaskView, participant: Participant, said: Sequence[Part]) -> str:
    if issubclass(participant.kind, ConversationCard) and child.task.status.stop_reason == "keyword":
        trace = next(artifact for artifact in child.artifacts if artifact.id == "trace")
        return str(field_of(trace.parts, "detail"))
    return text_of(said)
