"""A model call that an agent makes by itself, through the model endpoint.

It has two sides, which may be in different processes. The one that **serves** it holds the agent's request and talks to
the provider. The one that **pays** for it owns the task's run, and reserves and settles its cost.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from isthmus.gateway.config.providers import Api
from isthmus.gateway.errors import Failure
from isthmus.gateway.models.model import Tokens
from isthmus.gateway.signals import Listeners, Signal
from isthmus.gateway.tasks.parts import new_id


class CallRequest(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """All that decides what a call can cost. It holds none of the prompt."""

    id: str
    """The same each time that this call is asked for."""
    api: Api
    model: str
    input_tokens: int | None
    """An upper bound. None if nothing but the context window bounds it."""
    unbounded: str | None = None
    """What keeps the prompt's size from bounding it, if anything does."""
    countable: bool = False
    """Whether the provider may yet give a closer bound."""
    max_tokens: int = 0
    """Of all its answers together."""
    min_tokens: int = 0
    """The lowest output limit that the provider would accept."""
    service_tier: str | None = None
    fast: bool = False
    hour_cache: bool = False
    free: bool = False
    """It only asks for a count of tokens."""
    prefixes: tuple[tuple[str, int], ...] = ()
    """The prompt's digest with its last messages left out, and a bound on those. The first leaves out none."""


class Grant(Struct, frozen=True, tag=True):
    """The call may be made. Its cost has been reserved."""

    reservation: str
    max_tokens: int
    guard_prompt: str
    unlimited: bool = False
    """Its output is free, and no limit counts its tokens."""


class Denial(Struct, frozen=True, tag=True):
    """The call may not be made."""

    reason: Failure | Literal["unavailable"]
    message: str


class Recount(Struct, frozen=True, tag=True):
    """The bound on the prompt is in the way: have it counted, and ask again."""


Verdict = Grant | Denial | Recount


class Report(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a call stands, as the side that serves it knows."""

    tokens: Tokens | None = None
    final: bool = False
    """Whether `tokens` is the whole usage, rather than the prompt's alone."""
    stop_reason: str | None = None
    truncated: bool = False
    """The answer ran into its output limit."""
    ended: bool = False
    failed: bool = False
    billable: bool = False
    status: int | None = None
    """Of the provider's refusal."""
    request_id: str | None = None


class Call:
    """What the two sides tell each other about one asking."""

    def __init__(self, task_id: str, request: CallRequest, call_id: str | None = None) -> None:
        self.id = call_id or new_id()
        self.task_id = task_id
        self.request = request
        self.verdict: Verdict | None = None
        self.report = Report()
        self.closed = False
        """The side that pays has done with it, so it must not go on. With no verdict, it can be asked for again."""
        self.listeners: Listeners[[]] = Listeners()
        self._changed = Signal()

    def decide(self, verdict: Verdict) -> None:
        if self.verdict is None:
            self.verdict = verdict
            self._notify()

    def tell(self, report: Report) -> None:
        if report != self.report and not self.report.ended:
            self.report = report
            self._notify()

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._notify()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._changed.wait()

    def _notify(self) -> None:
        self._changed.notify()
        self.listeners.tell()
