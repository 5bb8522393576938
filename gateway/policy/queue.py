"""Waiting in line for a budget that is taken up by other calls' reservations."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from isthmus.gateway.policy.ledger import Account, Ledger
from isthmus.gateway.signals import Signal

ELSEWHERE = 0.1
"""How often to ask again, in seconds, in case another process has settled."""


class BudgetQueue:
    """Orders this process's reservations on each crowded budget."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._lines: WeakValueDictionary[tuple[Account, ...], asyncio.Lock] = WeakValueDictionary()
        self._settlement = Signal()

    def settled(self) -> None:
        self._settlement.notify()

    async def settlement(self) -> None:
        await self._settlement.wait(ELSEWHERE)

    def crowded(self, accounts: tuple[Account, ...]) -> bool:
        return accounts in self._lines

    @asynccontextmanager
    async def line(self, accounts: tuple[Account, ...]) -> AsyncIterator[None]:
        """One asker at a time, in order of arrival, so that a crowd costs the store no more than one does."""
        async with self._lines.setdefault(accounts, asyncio.Lock()):
            yield
