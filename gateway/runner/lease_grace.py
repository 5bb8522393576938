"""Telling an owner that has died from one that could not reach the store."""

from isthmus.gateway.clock import SECOND, now
from isthmus.gateway.storage.tasks import TaskStore
from isthmus.gateway.tasks.leases import Lease, RunState

GRACE = 1500
"""Milliseconds that owners get to renew their leases after the store was away, or the machine asleep."""


class LeaseGrace:
    """Delays take-overs after an outage, so that live owners can renew their leases first."""

    def __init__(self, store: TaskStore) -> None:
        self._store = store
        self._looked = now()
        self._until = 0
        self._owed = False

    def covers(self, at: int) -> bool:
        return at < self._until

    def owe(self) -> None:
        """The store has failed."""
        self._owed = True

    async def review(self, due: list[RunState], lease: int) -> None:
        """Called at each look for due runs. The grace counts from when the store takes writes again."""
        lapsed = [Lease(seen.root_id, seen.fence) for seen in due if seen.ownership.owner is not None]
        if self._owed and lapsed:
            # A full disk still answers reads, so only a write can tell. This one leaves the leases lapsed.
            await self._store.renew(lapsed, now())
        if now() - self._looked > lease / 2 + SECOND:
            self._until = now() + GRACE + lease // 4
        elif self._owed:
            self._until = max(self._until, now() + GRACE)
        self._looked, self._owed = now(), False
