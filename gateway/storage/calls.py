"""What processes store to meter each other's model calls, and to take turns at a `serial` agent."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from msgspec import Struct

from isthmus.gateway.models.calls import Call, CallRequest, Report, Verdict
from isthmus.gateway.tasks.leases import Lease


class StoredCall(Struct, frozen=True):
    """A call that one process serves and another pays for."""

    id: str
    task_id: str
    request: CallRequest
    verdict: Verdict | None
    report: Report
    closed: bool
    """Also true once its task has ended."""
    expires_at: int
    """When the process that serves it counts as dead, unless it writes again."""


class CallStore(Protocol):
    """Where such calls are kept while they last."""

    async def write(self, served: list[Call], paid: list[Call], over: list[str], expires_at: int) -> None:
        """Stores the serving side of `served` and the paying side of `paid`, and deletes `over`.

        A call's first verdict stands.
        """

    async def renew(self, call_ids: list[str], expires_at: int) -> None:
        """Says that the process which serves those calls is alive, though it has nothing to report."""

    async def read(self, call_ids: list[str], task_ids: list[str]) -> list[StoredCall]:
        """Those calls, and any for those tasks."""

    def on_change(self, callback: Callable[[], None]) -> None: ...


class Queued(Struct, frozen=True):
    """A task in the queue of a `serial` card. The first in it is the one that the agent's calls are charged to."""

    task_id: str
    ended: bool
    """Whether the task has ended without leaving, so that the agent may still be working on it."""
    at_limit: bool
    """Whether it ran out of money, and so had a call refused."""
    active_at: int
    """When the agent was last seen to work on it, once it had ended."""


class SerialQueues(Protocol):
    """One queue for each `serial` card, shared by all processes."""

    async def join(self, card: str, task_id: str) -> None:
        """A task that is already in it keeps its place."""

    async def tasks(self, card: str, most: int | None = None) -> list[Queued]:
        """From the first."""

    async def leave(self, task_ids: list[str], lease: Lease) -> None:
        """Raises `Fenced`."""

    async def note_activity(self, task_id: str) -> None: ...
