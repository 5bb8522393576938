"""Picking a conversation up where its context left off, without reading all of its earlier tasks."""

from __future__ import annotations

import uuid

from msgspec import Struct

from isthmus.gateway.jobs.history import REMEMBERED, START, position_of
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.kinds.conversation.entries import ENTRY, ConversationEntry, Write, stored
from isthmus.gateway.kinds.conversation.participants import Participants, Recollection
from isthmus.gateway.tasks.cursors import Position

SEED = "~seed"
"""What the members' contexts are derived from. It is random, so that no caller can name one and read or plant turns."""
_CHECKPOINT = "~checkpoint"
EVERY = 20
"""A task that has had to read this many earlier ones stores what they came to."""


class Checkpoint(Struct, frozen=True):
    """The participants and the scratchpad, as the tasks up to `through` left them."""

    through: Position
    seed: str
    tainted: bool
    participants: dict[str, Recollection]
    scratchpad: dict[str, Write]


async def restore(job: Job, participants: Participants) -> None:
    through, seed, count = START, str(uuid.uuid4()), 0
    if point := await job.history.checkpoint(_CHECKPOINT, Checkpoint):
        through, seed = point.through, point.seed
        participants.restore(point.participants, point.scratchpad)
        if point.tainted:
            job.info.taint()
    while tasks := await job.history.after(through, REMEMBERED):
        for task in job.history.kept(tasks):
            steps = await job.history.steps_of(task.id)
            seed = steps.get(SEED, seed)
            for entry in stored(steps, ENTRY, ConversationEntry):
                participants.apply(entry)
        through, count = position_of(tasks[-1]), count + len(tasks)
    participants.set_aside_what_failed()
    if not job.steps.has(SEED):
        job.steps.record(SEED, seed)
        if count >= EVERY:
            kept = {key: each.recollection for key, each in participants.by_key.items()}
            job.steps.record(
                _CHECKPOINT, Checkpoint(through, seed, job.info.task.tainted, kept, participants.scratchpad)
            )
