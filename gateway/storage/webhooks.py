"""The outbox of push notifications. It holds no messages: a webhook is a position in its task's log."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from isthmus.gateway.errors import Invalid

MOST_WEBHOOKS = 10


def too_many() -> Invalid:
    return Invalid(f"A task may have at most {MOST_WEBHOOKS} webhooks. Delete one first.")


class Webhook(Struct, frozen=True):
    """One registered webhook, and how far it has been told."""

    task_id: str
    id: str
    lane: str
    """Shared by the webhooks that would all be slow together."""
    sealed: bytes
    """Where and how to post."""
    delivered: int
    """The last entry of the log that it has been told of."""
    attempts: int = 0
    """Failures to tell it of what follows."""
    claim: str | None = None


class Due(Struct, frozen=True):
    """A webhook that has something to be told, and when."""

    task_id: str
    id: str
    lane: str
    at: int
    caller: str


class WebhookStore(Protocol):
    """Where webhooks are stored."""

    async def put(self, webhook: Webhook) -> None:
        """Adds or replaces one, and makes it due. What the old one had not been told is kept. Raises `too_many()`."""

    async def of(self, task_id: str) -> list[Webhook]: ...

    async def delete(self, task_id: str, webhook_id: str) -> None: ...

    async def soonest(self, limit: int, except_lanes: list[str], except_callers: Sequence[str] = ()) -> list[Due]:
        """Those that are behind their logs, in the order in which they fall due."""

    async def claim(self, due: Due, until: int) -> Webhook | None:
        """Gives a webhook that is still due to one asker only, and keeps it from others `until` then."""

    async def release(self, webhook: Webhook, not_before: int) -> None:
        """Stores how far a claimed webhook has got, unless the claim was lost. It stays due if it is behind."""
