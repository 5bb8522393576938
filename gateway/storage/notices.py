"""What notifications need of a store. A target is known by the name of its `url_env`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Protocol

from msgspec import Struct

from isthmus.gateway.audit.chain import Sealed
from isthmus.gateway.json import Json


class Notice(Struct, frozen=True, kw_only=True):
    """One event, as a target is to be told of it. Like the audit record that it comes from, it has no message text."""

    id: str
    type: str
    at: int
    path: str
    """The console's page on which to act."""
    data: dict[str, Json]


class Queued(Struct, frozen=True):
    """A notice that its target has not taken yet."""

    notice: Notice
    attempts: int


Sift = Callable[[Sequence[Sealed], bytes], tuple[list[Notice], bytes]]
"""Takes audit records and what it remembered of earlier ones. Returns the notices, and what to remember now."""


class Outbox(Protocol):
    """Each target's position in the audit trail, and the notices that wait for it."""

    async def enrol(self, targets: Collection[str], since: int) -> None:
        """A target that is new, or was retired long ago, starts with the records made at `since`."""

    async def retire_all_but(self, targets: Collection[str]) -> None: ...

    async def collect(self, target: str, sift: Sift) -> None:
        """Queues the notices of the records past its position, and moves that on, in one transaction a batch."""

    async def claim(self, target: str, owner: str, until: int) -> bool:
        """Takes the sole right to send to it, if a notice is due and it is neither claimed nor resting."""

    async def renew(self, target: str, owner: str, until: int) -> None: ...

    async def release(self, target: str, owner: str, rest_until: int) -> None: ...

    async def next_due(self, target: str, owner: str) -> Queued | None:
        """The oldest notice that is due. None also if the claim has been lost."""

    async def remove(self, target: str, notice_id: str) -> None: ...

    async def postpone(self, target: str, notice_id: str, until: int) -> None:
        """Counts a failed attempt."""

    async def drop(self, target: str, queued_before: int) -> int:
        """Returns how many notices that gave up."""

    async def gone(self, target: str) -> str | None:
        """The digest of the address that has asked to be sent nothing more, if one has."""

    async def set_gone(self, target: str, address: str | None) -> None: ...
