"""`memory: true`: notes that last across runs, kept apart for each caller."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from isthmus.gateway.errors import Invalid
from isthmus.gateway.jobs.job import Job, Tool
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import GATEWAY, Part, Text

MOST_NOTES = 50
"""With the length below, this bounds what memory adds to every prompt."""
_ARGUMENTS = {
    "type": "object",
    "properties": {
        "title": {"type": "string", "minLength": 1, "maxLength": 80},
        "text": {"type": "string", "maxLength": 2000, "description": "Empty to forget the note."},
    },
    "required": ["title", "text"],
}


class Note(Struct, frozen=True):
    """One thing that a model chose to remember."""

    title: str
    text: str
    tainted: bool = False
    """Written by a run that had read flagged or outside text, so it taints each run that reads it."""


class Notes(Protocol):
    """Where notes are stored."""

    async def all(self, caller: str, card: str) -> list[Note]: ...

    async def put(self, caller: str, card: str, note: Note) -> None:
        """Replaces the note of the same title. One with no text is removed."""


class Memory:
    """Shows a model its notes, and gives it the tool that writes them."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        description = "Keeps a note for your later work with this caller. A note with the same title is replaced."
        self.tool = Tool("task_remember", description, _ARGUMENTS, self._remember)

    async def recalled(self, job: Job) -> list[Part]:
        notes = await self._read(job)
        if any(note.tainted for note in notes):
            job.info.taint()
        heading = Text("Your notes from earlier work with this caller follow.", sender=GATEWAY)
        return [heading, *(Text(f"{note.title}: {note.text}", sender="memory") for note in notes)] if notes else []

    async def _read(self, job: Job) -> list[Note]:
        return await job.history.read(lambda: self._notes.all(job.info.task.caller.name, job.info.card.name))

    async def _remember(self, job: Job, key: str, arguments: Json) -> Sequence[Part]:
        note = Note(arguments["title"], arguments["text"], job.info.chain[0].task.tainted)
        if not note.title.isprintable():
            raise Invalid("A title must be one line of printable characters.")
        titles = {each.title for each in await self._read(job)}
        if note.text and note.title not in titles and len(titles) >= MOST_NOTES:
            raise Invalid(f"There are {MOST_NOTES} notes already. Replace or forget one.")
        await job.history.read(lambda: self._notes.put(job.info.task.caller.name, job.info.card.name, note))
        return [Text("Kept." if note.text else "Forgotten.", sender=GATEWAY)]
