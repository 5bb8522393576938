"""What a parent tells a child beyond the message. It is never stored: a parent that starts again builds it again."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import Message, Part

if TYPE_CHECKING:
    from isthmus.gateway.jobs.job import Job


@dataclass(frozen=True)
class Tool:
    """A tool that the gateway itself gives a model. Its name starts with `task_`, as no card's can."""

    name: str
    description: str
    input_schema: Json
    use: Callable[[Job, str, Json], Awaitable[Sequence[Part]]]
    """Takes the model's job, a key unique to this use within it, and valid arguments. Raises `Invalid` to refuse.

    Its result is stored as a step of that job, together with whatever it recorded after its last `await`.
    """


@dataclass(frozen=True, kw_only=True)
class CallOptions:
    context_id: str | None = None
    history: Sequence[Message] | None = None
    """What the child remembers, in place of the earlier tasks of its context."""
    turn: bool = False
    """Whether the call is a conversation's turn, and counts against `max_turns`."""
    gate: Callable[[Job], Awaitable[None]] | None = None
    """Runs before the child and each task under it starts. Raises `Stopped` to refuse one."""
    screening: bool = False
    """The child is a screen, so it and the tasks under it must be shown the very text that others are spared."""

    instructions: str = ""
    """For a model: added to its system prompt, as are the tools and the schema below to its request."""
    tools: Sequence[Tool] = ()
    output_schema: Json = None
    bare: bool = False
    """For a model: offer it no tools at all, since only a verdict or a summary is wanted."""
