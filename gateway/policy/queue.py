"""Waiting in line for a budget that is taken up by other calls' reservations."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from isthmus.gateway.fairness import FairSemaphore
from isthmus.gateway.policy.ledger import Account, Ledger
from isthmus.gateway.signals import Signal

ELSEWHERE = 0.1
"""How often to ask again, in seconds, in case another process has settled."""


class BudgetQueue:
    """Orders this process's reservations on each crowded budget."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._lines: WeakValueDictionary[tuple[Account, ...], FairSemaphore] = WeakValueDictionary()
        self._settlement = Signal()

    def settled(self) -> None:
        self._settlement.notify()

    async def settlement(self) -> None:
        await self._settlement.wait(ELSEWHERE)

    def crowded(self, accounts: tuple[Account, ...]) -> bool:
        return accounts in self._lines

    @asynccontextmanager
    async def line(self, accounts: tuple[Account, ...], caller: str) -> AsyncIterator[None]:
        """One asker at a time, so that a crowd costs the store no more than one does. Callers take turns."""
        async with self._lines.setdefault(accounts, FairSemaphore(1)).held(caller):
            yield
