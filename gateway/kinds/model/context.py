"""What a model is shown of the earlier tasks in its context: a summary of the old ones, and the latest as they were."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from isthmus.gateway.jobs.history import START, messages_of, position_of
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.room import Room, end_of, size_of, start_of
from isthmus.gateway.kinds.model.excerpts import Excerpts, size, without_media
from isthmus.gateway.kinds.model.summaries import Summariser, summary_parts
from isthmus.gateway.kinds.model.transcript import turns, words
from isthmus.gateway.models.model import Prompt
from isthmus.gateway.tasks.cursors import Position
from isthmus.gateway.tasks.parts import GATEWAY, Message, Part, Text
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import Task

CHECKPOINT = "~context"
MOST_TASKS = 100
"""The most that are shown whole, however short they are. This bounds what a turn reads from the store."""
MOST_SUMMARIES = 8
"""In one task. A context that is further behind catches up over the next ones."""
MOST_FAILURES = 3
"""Tasks in a row in which the model will not summarise the same turns, before their first words stand for them."""
LEFT_OUT = Text("Some earlier turns are not shown.", sender=GATEWAY)
_KEPT = 8
"""A summary leaves an eighth of the room in use, so that many turns are read from the cache before the next."""


class Checkpoint(Struct, frozen=True, omit_defaults=True):
    """How far a context has been summarised. Each task stores the one that it used, and the next starts from it."""

    summary: str = ""
    through: Position = START
    turns: int = 0
    tainted: bool = False
    failures: int = 0
    due: bool = False
    """The API would not take the turns since, so all of them are to be summarised."""


class Exchange(NamedTuple):
    """What is shown of one earlier task."""

    position: Position
    messages: list[Message]
    size: int


class Past(NamedTuple):
    """The history that a model is shown, and what its caller is told about that."""

    messages: list[Message]
    note: str = ""


class Context:
    """Keeps one task's history within its room."""

    def __init__(self, job: Job, room: Room, excerpts: Excerpts, summariser: Summariser) -> None:
        self._job = job
        self._room = room
        self._excerpts = excerpts
        self._summariser = summariser

    async def recall(self, prompt: Prompt, notes: list[Message]) -> Past:
        """`prompt` and `notes` are what comes before the history."""
        job = self._job
        if job.options.history is not None:
            return await self._given(job.options.history)
        if not job.info.task.follows:
            return Past([])
        settled = job.steps.has(CHECKPOINT)
        point = job.steps.recall(CHECKPOINT, Checkpoint) or await job.history.checkpoint(CHECKPOINT, Checkpoint)
        point = point or Checkpoint()
        if point.tainted:
            job.info.taint()
        exchanges = await self._after(point)
        if not settled:
            for _ in range(MOST_SUMMARIES):
                if not (old := self._outgrown(point, exchanges)):
                    break
                point = await self._summarised(point, old, prompt, notes)
                if point.through != old[-1].position:
                    break
                self._excerpts.documents.clear()  # A resumed task would not have those that are now summarised.
                exchanges = await self._after(point)
                if self._has_spent_its_share():
                    break
            job.steps.record(CHECKPOINT, point)
        return await self._past(point, exchanges)

    def summarise_next_time(self) -> None:
        """For a history that the API would not take."""
        if point := self._job.steps.recall(CHECKPOINT, Checkpoint):
            self._job.steps.record(CHECKPOINT, replace(point, due=True))

    async def _after(self, point: Checkpoint) -> list[Exchange]:
        return await self._exchanges(await self._job.history.after(point.through, MOST_TASKS + 1))

    async def _exchanges(self, tasks: list[Task]) -> list[Exchange]:
        """A message that was refused would be refused again, and so might the files of a task that failed."""
        views = {view.task.id: view for view in await self._job.history.remembered(tasks)}
        exchanges = []
        for task in tasks:
            view = views.get(task.id)
            messages = messages_of(view) if view and task.status.stop_reason != "refusal" else []
            if task.status.stop_reason == "error" and task.state is not State.COMPLETED:
                messages = [replace(each, parts=tuple(without_media(each.parts))) for each in messages]
            exchanges.append(await self._exchange(position_of(task), messages))
        return exchanges

    async def _exchange(self, position: Position, messages: Iterable[Message]) -> Exchange:
        whole, name = self._room.history // 2, self._job.info.card.name
        shown = [await self._excerpts.message(each, name, whole, min(self._room.page, whole)) for each in messages]
        return Exchange(position, shown, sum(size(message.parts) for message in shown))

    def _outgrown(self, point: Checkpoint, exchanges: list[Exchange]) -> list[Exchange]:
        """The oldest ones, if it is time for a summary."""
        room = self._room.history
        taken = size_of(point.summary) + sum(each.size for each in exchanges)
        if not (point.due or len(exchanges) > MOST_TASKS or taken > room):
            return []
        kept = min(_fitting(reversed(exchanges), room // _KEPT), MOST_TASKS // _KEPT)
        kept = 0 if point.due else kept or _fitting(exchanges[-1:], room // 2)
        old = exchanges[: len(exchanges) - kept]
        return old[: max(_fitting(old, room >> point.failures), 1)]

    async def _summarised(
        self, point: Checkpoint, old: list[Exchange], prompt: Prompt, notes: list[Message]
    ) -> Checkpoint:
        summary, said = point.summary, [message for each in old for message in each.messages]
        if said:
            messages = turns([*notes, *_opening(summary_parts(summary)), *said], "caller")
            written = await self._summariser.write(
                f"~summary:{old[-1].position[1]}", replace(prompt, messages=messages)
            )
            failures = point.failures + written.hopeless
            if not written.text and failures < MOST_FAILURES:
                return replace(point, failures=failures)
            summary = written.text or _first_words(summary, said, self._room.summary)
        count = point.turns + sum(bool(each.messages) for each in old)
        return Checkpoint(summary, old[-1].position, count, self._job.info.task.tainted)

    def _has_spent_its_share(self) -> bool:
        limits = (*self._job.meter.limits("cost"), *self._job.meter.limits("tokens"))
        return any(limit.left < limit.total * 4 // 5 for limit in limits)

    async def _past(self, point: Checkpoint, exchanges: list[Exchange]) -> Past:
        if behind := len(exchanges) > MOST_TASKS:
            exchanges = await self._exchanges(await self._job.history.latest(MOST_TASKS))
        count = _fitting(reversed(exchanges), self._room.history - size_of(point.summary))
        gap = behind or count < len(exchanges)
        messages = _opening([*summary_parts(point.summary), *[LEFT_OUT] * gap])
        messages += [message for each in exchanges[len(exchanges) - count :] for message in each.messages]
        notes = [f"The model was shown a summary of this context up to turn {point.turns:,}."] * bool(point.summary)
        notes += ["Some earlier turns are not summarised yet, and were left out."] * gap
        return Past(messages, " ".join(notes))

    async def _given(self, history: Sequence[Message]) -> Past:
        """A conversation summarises for its members. If that has failed, the oldest turns give way."""
        exchanges = [await self._exchange(START, [message]) for message in history]
        cut = len(exchanges) - _fitting(reversed(exchanges), self._room.history)
        return Past([*_opening([LEFT_OUT] * bool(cut)), *(each.messages[0] for each in exchanges[cut:])])


def _opening(parts: Sequence[Part]) -> list[Message]:
    return [Message("user", tuple(parts), "")] if parts else []


def _fitting(exchanges: Iterable[Exchange], room: int) -> int:
    """How many of the first ones fit."""
    count = 0
    for each in exchanges:
        room -= each.size
        if room < 0:
            break
        count += 1
    return count


def _first_words(summary: str, said: list[Message], room: int) -> str:
    each = room // 2 // len(said)
    lines = (f"{message.role}: {start_of(' '.join(map(words, message.parts)), each)}" for message in said)
    earlier = (
        summary if size_of(summary) <= room // 2 else f"{start_of(summary, room // 4)}\n{end_of(summary, room // 4)}"
    )
    return "\n".join([earlier, "These turns could not be summarised. They began:", *lines]).strip()
