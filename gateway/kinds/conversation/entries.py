"""What happened in a conversation. Each entry is a step of its task, and all else is derived from them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from isthmus.gateway.errors import Failure
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.events import Usage
from isthmus.gateway.tasks.parts import Part
from isthmus.gateway.tasks.states import Completion

Role = Literal["member", "aggregator", "manager", "judge", "summarizer", "approver"]

# Prefixes of step keys. Those with "~" are not work, so a task that has nothing else is still `rejected`.
ENTRY = "~minute:"
SPENT = "~spent:"
RULING = "ruling:"


class _Stored(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """The base of what a conversation stores as steps."""


class Heard(_Stored, frozen=True, tag="heard"):
    """A message from the caller."""

    parts: tuple[Part, ...]
    to: tuple[str, ...] | None = None
    """Participants, or None for all."""
    opening: bool = False
    by: str | None = None
    """An admin who wrote it in the caller's place."""


class Post(_Stored, frozen=True, tag="post"):
    """A message published on a topic."""

    topic: str
    parts: tuple[Part, ...]


class Write(_Stored, frozen=True, tag="write"):
    """A section of the scratchpad. One with no text is removed."""

    title: str
    text: str
    by: str


class Whisper(_Stored, frozen=True, tag="whisper"):
    """Limits who hears a turn."""

    to: tuple[str, ...]


Effect = Post | Write | Whisper


class Turn(_Stored, frozen=True, tag="turn"):
    """One call to a participant. Those to a manager or a judge have no number, and nobody else hears them."""

    participant: str = field(name="seat")
    speaker: str
    number: int = 0
    notes: tuple[Part, ...] = ()
    """What the gateway told it with this call."""
    asked: tuple[Part, ...] = ()
    """Its questions to the caller, and the answers."""
    parts: tuple[Part, ...] = ()
    to: tuple[str, ...] | None = None
    whispered: bool = False
    posts: tuple[Post, ...] = ()
    writes: tuple[Write, ...] = ()
    verdicts: tuple[str, ...] = ()
    """The keywords, of those that count from this participant, that it gave."""
    failure: Failure | None = None
    note: str = ""
    """Why it failed, or was cut short."""


class Summary(_Stored, frozen=True, tag="summary"):
    """Stands for a participant's old turns from here on. With no parts, none could be had."""

    participant: str = field(name="seat")
    parts: tuple[Part, ...] = ()


ConversationEntry = Heard | Turn | Summary


class Ruling(_Stored, frozen=True):
    """A member's decision on one gated call."""

    turn: int
    tool: str
    requested_by: str
    approver: str
    approved: bool
    reason: str
    task_id: str


class Spent(_Stored, frozen=True):
    """What one call used."""

    agent: str
    role: Role
    usage: Usage
    milliseconds: int


class Ending(Struct, frozen=True):
    """Why a conversation ended, and who ended it."""

    reason: Completion | Failure
    by: str | None = None
    detail: str = ""
    """The keyword, the judge's grounds, or why it failed."""


def stored(steps: Mapping[str, Json], prefix: str, shape: Any) -> Iterator[Any]:
    return (msgspec.convert(value, shape) for key, value in steps.items() if key.startswith(prefix))


def signed(parts: Iterable[Part], sender: str) -> tuple[Part, ...]:
    """The parts as `sender`'s, whoever they claim to be from."""
    return tuple(replace(part, sender=sender) for part in parts)
