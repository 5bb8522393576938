"""The tools with which a model pages and searches what was too long to show it."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from isthmus.gateway.errors import Invalid, Stopped
from isthmus.gateway.jobs.job import Job, Tool
from isthmus.gateway.jobs.room import start_of
from isthmus.gateway.json import Json
from isthmus.gateway.kinds.model.excerpts import Document, Excerpts
from isthmus.gateway.phrases import counted
from isthmus.gateway.tasks.parts import GATEWAY, Part, Text

READ, SEARCH = "task_read", "task_search"
_MOST_MATCHES = 20
_AROUND = 150
_SLICE = 200_000
"""Characters that are searched before other tasks get their turn."""
_LABELS = 300
_ID = {"id": {"type": "string"}, "offset": {"type": "integer", "minimum": 0}}
_READ = {"type": "object", "properties": {**_ID, "file": {"type": "integer", "minimum": 1}}, "required": ["id"]}
_SEARCH = {
    "type": "object",
    "properties": {**_ID, "text": {"type": "string", "minLength": 1, "maxLength": 200}},
    "required": ["id", "text"],
}


class Reader:
    """Serves one task's documents, a page at a time."""

    def __init__(self, excerpts: Excerpts, page: int) -> None:
        self._documents = excerpts.documents
        self._page = page - _LABELS
        self.tools = [
            Tool(READ, "Reads on from an offset in something that was cut short.", _READ, self._read),
            Tool(SEARCH, "Finds plain text, in any case, in something that was cut short.", _SEARCH, self._search),
        ]

    def _document(self, arguments: Json) -> tuple[Document, int]:
        if (document := self._documents.get(arguments["id"])) is None:
            raise Invalid("Nothing has that id. A note gives the id wherever something was cut short.")
        offset = int(arguments.get("offset", 0))
        if offset > len(document.text):
            raise Invalid(f"The offset must be from 0 to {len(document.text)}.")
        return document, offset

    async def _read(self, job: Job, key: str, arguments: Json) -> Sequence[Part]:
        document, offset = self._document(arguments)
        if number := int(arguments.get("file", 0)):
            if number > len(document.files):
                raise Invalid(f"It has {counted(len(document.files), 'picture or PDF', 'pictures and PDFs')}.")
            return [replace(document.files[number - 1], sender=document.sender)]
        text = start_of(document.text[offset : offset + self._page], self._page)
        end, length = offset + len(text), len(document.text)
        where = "That is the end." if end == length else f"It goes on at offset {end} of {length}."
        return await _screened(job, key, [Text(text, sender=document.sender), Text(where, sender=GATEWAY)])

    async def _search(self, job: Job, key: str, arguments: Json) -> Sequence[Part]:
        document, offset = self._document(arguments)
        wanted, room = _lowered(arguments["text"]), self._page
        parts: list[Part] = []
        while (found := await _find(document.text, wanted, offset)) is not None:
            start, offset = max(found - _AROUND, 0), found + len(wanted)
            passage = document.text[start : offset + _AROUND]
            room -= len(passage.encode(errors="replace")) + _LABELS
            if parts and (room < 0 or len(parts) == 2 * _MOST_MATCHES):
                parts.append(Text(f"There are more matches, from offset {found}.", sender=GATEWAY))
                break
            parts += [Text(f"At offset {start}:", sender=GATEWAY), Text(passage, sender=document.sender)]
        return await _screened(job, key, parts or [Text("It was not found.", sender=GATEWAY)])


async def _find(text: str, wanted: str, offset: int) -> int | None:
    """Not a regular expression, whose time the model could choose."""
    for start in range(offset, len(text), _SLICE):
        await asyncio.sleep(0)
        if (found := _lowered(text[start : start + _SLICE + len(wanted)]).find(wanted)) >= 0:
            return start + found
    return None


def _lowered(text: str) -> str:
    """Of the same length, so that offsets hold: "İ" is the one letter whose lower case is longer."""
    return text.replace("İ", "i").lower().replace("ς", "\N{GREEK SMALL LETTER SIGMA}")


async def _screened(job: Job, key: str, parts: list[Part]) -> list[Part]:
    """The whole has passed every screen, so only the rules, which cost nothing, look at the piece again."""
    try:
        await job.guard.incoming(key, parts, "The passage", screens=())
    except Stopped as stop:
        raise Invalid(str(stop)) from None
    return parts
