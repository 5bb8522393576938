"""What callers and agents say to each other. Data parts hold plain JSON, so numbers come back as they were sent."""

from __future__ import annotations

import codecs
import os
import time
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec
from msgspec import Struct, field

from isthmus.gateway.hashing import short_hash
from isthmus.gateway.json import Json, encode

GATEWAY = "@isthmus"
"""The `sender` of notes that the gateway itself writes. No card can have this name."""


def new_id() -> str:
    """A version 7 UUID. Its leading timestamp keeps new rows together in the indexes, however large they grow."""
    digits = f"{time.time_ns() // 1_000_000:012x}{os.urandom(9).hex()}"
    return f"{digits[:8]}-{digits[8:12]}-7{digits[12:15]}-a{digits[15:18]}-{digits[18:]}"


class _Part(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """The base of the parts, which are stored by their tags."""

    metadata: dict[str, Json] | None = None
    sender: str | None = None
    """The card that wrote this part, if not the caller. Only the core sets it: no codec may read it off the wire."""
    by: str | None = None
    """As `Message.by`, for a part that has been taken out of its message."""


class Text(_Part, frozen=True, tag="text"):
    """A piece of text."""

    text: str
    media_type: str | None = None


class Data(_Part, frozen=True, tag="data"):
    """A JSON value."""

    data: Json
    media_type: str | None = None


class File(_Part, frozen=True, tag="file"):
    """A file, carried as `content` or pointed to by `url`."""

    name: str | None = None
    content: bytes | None = None
    media_type: str | None = None
    url: str | None = None

    @property
    def text(self) -> str | None:
        """The content as text, whatever the media type claims, or None if it is not UTF-8 or marked UTF-16."""
        if self.content is None:
            return None
        wide = self.content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        try:
            return self.content.decode("utf-16" if wide else "utf-8-sig")
        except UnicodeDecodeError:
            return None


Part = Text | Data | File


class Message(Struct, frozen=True, omit_defaults=True):
    """Something that a caller or an agent says."""

    role: Literal["user", "agent"]
    parts: tuple[Part, ...]
    id: str = field(default_factory=new_id)
    metadata: dict[str, Json] | None = None
    extensions: tuple[str, ...] = ()
    references: tuple[str, ...] = ()
    """Ids of tasks that the sender points to. They are carried along and grant nothing."""
    request_metadata: dict[str, Json] | None = None
    """Of the A2A request that brought it. A remote agent is sent it in the same place."""
    by: str | None = None
    """An admin who wrote it in the caller's place. Only the core sets it: no codec may read it off the wire."""

    @property
    def annotations(self) -> tuple[Part, ...]:
        """What an agent may read of it besides its parts, for the guards to screen."""
        held = [each for each in (self.metadata, self.request_metadata, list(self.extensions)) if each]
        return (Data(held),) if held else ()

    @property
    def text(self) -> str:
        return text_of(self.parts)

    @property
    def is_turn(self) -> bool:
        """The role decides too, since a caller can put anything in its own message's metadata."""
        return self.role == "agent" and "speaker" in (self.metadata or ())

    @property
    def author(self) -> str | None:
        """For an agent's message that a run passes on: the member who spoke, or the child that asks or reports."""
        about = self.metadata or {}
        return str(name) if self.role == "agent" and (name := about.get("speaker") or about.get("agent")) else None


class Artifact(Struct, frozen=True, omit_defaults=True):
    """One output of a task."""

    id: str
    parts: tuple[Part, ...]
    name: str | None = None
    description: str | None = None
    metadata: dict[str, Json] | None = None
    extensions: tuple[str, ...] = ()


ANSWER = "answer"
"""The id and name of the artifact that holds what an agent returned. It is always listed first."""
TRANSCRIPT = "transcript"


def said(text: str, metadata: dict[str, Json] | None = None) -> Message:
    """A line of text from the agent."""
    return Message("agent", (Text(text),), metadata=metadata)


def text_of(parts: Iterable[Part]) -> str:
    return "\n\n".join(part.text for part in parts if isinstance(part, Text) and part.text)


def wording(parts: Iterable[Part]) -> str:
    """The parts as one text, in which a file is only named."""
    return "\n\n".join(filter(None, map(_wording, parts)))


def _wording(part: Part) -> str:
    if isinstance(part, Text):
        return part.text
    return json_text(part.data) if isinstance(part, Data) else f"(file: {part.name or 'unnamed'})"


def data_of(parts: Iterable[Part]) -> Json:
    """The value of the first data part, or None."""
    return next((part.data for part in parts if isinstance(part, Data)), None)


def files_of(parts: Iterable[Part]) -> tuple[File, ...]:
    return tuple(part for part in parts if isinstance(part, File))


def text_first(parts: Sequence[Part]) -> tuple[Part, ...]:
    """The first text moved to the front, where simple clients look for it."""
    at = next((at for at, part in enumerate(parts) if isinstance(part, Text)), 0)
    return (*parts[at : at + 1], *parts[:at], *parts[at + 1 :])


def parts_of(artifacts: Iterable[Artifact]) -> list[Part]:
    return [part for artifact in artifacts for part in artifact.parts]


def answer_of(artifacts: Iterable[Artifact]) -> list[Part]:
    return parts_of(artifact for artifact in artifacts if artifact.id == ANSWER)


def answer_text(artifacts: Sequence[Artifact]) -> str:
    """The text of the answer, or of every artifact if the agent returned none."""
    return text_of(answer_of(artifacts)) or text_of(parts_of(artifacts))


_SORTING = msgspec.json.Encoder(order="deterministic")


def digest(*values: object) -> str:
    return short_hash(encode(values, _SORTING), 32)


def json_text(value: Json) -> str:
    return msgspec.json.encode(value).decode()
