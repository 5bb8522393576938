"""The entries of a task's log. Streams, push, the console and recovery are all readers of it."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from isthmus.gateway.json import Json
from isthmus.gateway.money import caveats, dollars, usd
from isthmus.gateway.tasks.parts import Artifact, Message, Part
from isthmus.gateway.tasks.states import State, StopReason


class Usage(Struct, frozen=True, omit_defaults=True):
    """What a task and everything under it have used."""

    cost: int = 0
    """Billionths of a dollar."""
    input_tokens: int = 0
    """Cached tokens included."""
    output_tokens: int = 0
    turns: int = 0
    presumed: int = 0
    """The part of `cost` that was charged without a report of usage."""
    unmetered: bool = False
    """Whether an agent could spend where the gateway cannot see, so that `cost` may not be all."""

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.cost + other.cost,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.turns + other.turns,
            self.presumed + other.presumed,
            self.unmetered or other.unmetered,
        )

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def caveats(self) -> str:
        return caveats(self.presumed, self.unmetered)

    @property
    def written(self) -> str:
        """The cost, for people."""
        return dollars(self.cost) + self.caveats

    def cost_shown(self) -> dict[str, Json]:
        """For a protocol that shows the cost without the tokens."""
        return {"cost_usd": usd(self.cost), "presumed_usd": usd(self.presumed), "unmetered": self.unmetered}

    def shown(self) -> dict[str, Json]:
        return {**self.cost_shown(), "input_tokens": self.input_tokens, "output_tokens": self.output_tokens}


class Approval(Struct, frozen=True, omit_defaults=True):
    """Something that only an admin or a member of one of the groups in `by` may allow."""

    id: str
    subject: Literal["call", "sign_off", "limit"]
    agent: str
    reason: str
    parts: tuple[Part, ...] = ()
    """Exactly what is approved: the call's arguments, or the result that waits for a sign-off."""
    by: tuple[str, ...] = ()
    grant: int = 0
    """For a limit: what approving adds, in the limit's own unit, unless the approver names another amount."""
    limit: str | None = None

    @property
    def approvers(self) -> str:
        return f"an admin or a member of {', '.join(self.by)}" if self.by else "an admin"


class Decision(Struct, frozen=True, omit_defaults=True):
    """An approver's answer."""

    approved: bool
    by: str
    note: str | None = None
    grant: int = 0

    @property
    def refusal(self) -> str:
        return f"{self.by} refused" + (f": {self.note}" if self.note else ".")


class Waiting(Struct, frozen=True, omit_defaults=True):
    """Why a run is paused, and where its answer belongs: step `key` of `task_id`, which may be a child."""

    task_id: str
    key: str
    approval: Approval | None = None
    process: str | None = None
    """The process that holds a connection open for the answer, and so is offered the run first."""
    account: str | None = None
    """The card for which the caller must connect an account."""

    @property
    def kind(self) -> Literal["answer", "approval", "account"]:
        if self.approval:
            return "approval"
        return "account" if self.account else "answer"


class _Event(Struct, frozen=True, omit_defaults=True):
    """The base of the events, which are stored by their tags."""


class Received(_Event, frozen=True, tag="received"):
    """A message from the caller: the first one, an answer, or one that joins a working conversation."""

    message: Message


class Status(_Event, frozen=True, tag="status"):
    """A change of state, or progress within `working`. A turn has `speaker` in its message's metadata."""

    state: State
    message: Message | None = None
    usage: Usage = Usage()
    stop_reason: StopReason | None = None
    waiting: Waiting | None = None

    @property
    def is_turn(self) -> bool:
        return self.message is not None and self.message.is_turn


class Output(_Event, frozen=True, tag="output"):
    """An artifact, or with `append` more of one. Without `append` it replaces any artifact of the same id."""

    artifact: Artifact
    append: bool = False
    last: bool = True
    key: str | None = None
    """Names the emission, so that an agent that starts again does not make it twice."""


class Step(_Event, frozen=True, tag="step"):
    """A finished piece of work, read back instead of repeated. Never shown to a caller."""

    key: str
    value: Json = None


class Flagged(_Event, frozen=True, tag="flagged"):
    """A guard's finding. It names what was found, and never quotes it."""

    guard: Literal["injection", "secret", "canary"]
    rule: str
    action: Literal["block", "flag", "redact"]
    where: str


Event = Received | Status | Output | Step | Flagged


class Entry(Struct, frozen=True):
    """An event in its place in the log. Numbers start at 1 and have no gaps; times are Unix milliseconds."""

    seq: int
    at: int
    event: Event
