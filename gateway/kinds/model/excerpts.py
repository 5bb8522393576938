"""A bounded view of anything that a model is shown. What is cut is kept as a document, for it to read on."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from isthmus.gateway.hashing import short_hash
from isthmus.gateway.jobs.room import end_of, size_of, start_of
from isthmus.gateway.kinds.model.pictures import UnfitPicture, fitted
from isthmus.gateway.kinds.model.transcript import PDF, media_type, title_of, words
from isthmus.gateway.offload import offload
from isthmus.gateway.phrases import counted
from isthmus.gateway.tasks.parts import GATEWAY, File, Message, Part, Text
from isthmus.gateway.tasks.repeats import said_once

_MARKING = 60
"""What the tags round one part add."""
_PICTURE, _DOCUMENT = 5_000, 8_000
"""The size that a picture or a PDF counts as. A large file counts as more, so that requests stay small enough."""
_FILE_BYTES_IN_ONE = 64


class Document(NamedTuple):
    """The whole of something that was cut."""

    sender: str
    text: str
    files: list[File]
    """Its pictures and PDFs."""


def is_media(part: Part) -> bool:
    return isinstance(part, File) and media_type(part) is not None


def size(parts: Sequence[Part]) -> int:
    total = 0
    for part in parts:
        total += size_of(words(part)) + _MARKING
        if isinstance(part, File) and (kind := media_type(part)):
            total += max(_DOCUMENT if kind == PDF else _PICTURE, len(part.content or b"") // _FILE_BYTES_IN_ONE)
    return total


def without_media(parts: Sequence[Part]) -> list[Part]:
    return [_not_shown(part) if isinstance(part, File) and is_media(part) else part for part in parts]


def fit(part: Part) -> Part:
    """A picture as the APIs take it, or the reason why it cannot be shown."""
    if not isinstance(part, File) or media_type(part) in (None, PDF):
        return part
    try:
        return replace(part, content=fitted(part.content or b""))
    except UnfitPicture as unfit:
        return Text(f"{title_of(part)} cannot be shown: {unfit}.", sender=part.sender)


class Excerpts:
    """Cuts parts down to size for one task, and keeps the wholes by id."""

    def __init__(self) -> None:
        self.documents: dict[str, Document] = {}
        self.readable = True
        """Whether the model has the tools with which to read on."""

    async def view(self, parts: Sequence[Part], sender: str, whole: int, cut: int) -> list[Part]:
        """All of `parts` if their size is within `whole`, else about `cut` of them. Equal parts give equal views."""
        if any(map(is_media, parts)):  # A picture of few bytes may have many pixels.
            return await asyncio.to_thread(self._view, parts, sender, whole, cut)
        return await offload(list(parts), self._view, parts, sender, whole, cut)

    async def message(self, message: Message, agent: str, whole: int, cut: int) -> Message:
        """The view of an earlier message, from the caller or from `agent`."""
        parts = await self.view(message.parts, "caller" if message.role == "user" else agent, whole, cut)
        if message.role == "agent" and any(part.sender == GATEWAY for part in parts):
            # The gateway's note on what was cut must not pass for the model's own words.
            return Message("user", (Text("You answered:", sender=GATEWAY), *parts), "")
        return Message(message.role, tuple(parts), "")

    def _view(self, parts: Sequence[Part], sender: str, whole: int, cut: int) -> list[Part]:
        groups = [list(said_once(list(group))) for _, group in groupby(parts, lambda part: part.sender)]
        sizes = [size(group) for group in groups]
        share = whole if sum(sizes) <= whole else _fair_share(sizes, cut)
        shown: list[Part] = []
        for group, its_size in zip(groups, sizes, strict=True):
            kept = its_size <= share or group[0].sender == GATEWAY
            shown += group if kept else self._cut(group, group[0].sender or sender, share)
        return [fit(part) for part in shown]

    def _cut(self, parts: list[Part], sender: str, room: int) -> list[Part]:
        files = [part for part in parts if isinstance(part, File) and is_media(part)]
        text = "\n\n".join(words(part) for part in parts if not is_media(part))
        name = short_hash(f"{sender}{text}{[(file.name, len(file.content or b'')) for file in files]}", 12)
        self.documents[name] = Document(sender, text, files)

        count, files_room = 0, room - min(size_of(text), room // 2)
        while count < len(files) and size(files[: count + 1]) <= files_room:
            count += 1
        room -= size(files[:count])
        shown: list[Part] = [Text(text, sender=sender)] if text else []
        if size_of(text) > room:
            # The end is shown too, since a question or an error often comes last.
            start, end = start_of(text, room - room // 8), end_of(text, room // 8)
            gap = f"Of {len(text):,} characters, those from offset {len(start)} to {len(text) - len(end)} are left out."
            more = f' Its id for task_read and task_search is "{name}".' * self.readable
            shown = [Text(start, sender=sender), Text(gap + more, sender=GATEWAY), Text(end, sender=sender)]
        shown += files[:count]
        if count < len(files):
            whole = counted(len(files), "picture or PDF", "pictures and PDFs")
            gap = f"Of {whole}, those from number {count + 1} on are left out."
            more = f' task_read shows one, given the id "{name}" and its number as `file`.' * self.readable
            shown.append(Text(gap + more, sender=GATEWAY))
        return shown


def _fair_share(sizes: list[int], room: int) -> int:
    """The most that each may take, when the small ones leave what they do not need to the rest."""
    for taken, each in enumerate(sorted(sizes)):
        if each > (share := room // (len(sizes) - taken)):
            return share
        room -= each
    return max(sizes)


def _not_shown(file: File) -> Text:
    return Text(f"{title_of(file)} is not shown.", sender=file.sender)
