"""Serving callers in turn, so that one with a backlog does not keep the others waiting behind it."""

from __future__ import annotations

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Generic, TypeVar

T = TypeVar("T")


def in_turn(items: Iterable[T], whose: Callable[[T], str]) -> list[T]:
    """Everyone's first item, then everyone's second, and so on."""
    seen: Counter[str] = Counter()

    def rank(item: T) -> int:
        name = whose(item)
        seen[name] += 1
        return seen[name]

    return sorted(items, key=rank)


class FairQueue(Generic[T]):
    """Gives out one item of each caller in turn, and each caller's in the order in which they came."""

    def __init__(self) -> None:
        self._waiting: dict[str, deque[T]] = {}

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def put(self, caller: str, item: T) -> None:
        self._waiting.setdefault(caller, deque()).append(item)

    def take(self) -> T:
        caller = next(iter(self._waiting))
        items = self._waiting.pop(caller)
        item = items.popleft()
        if items:
            self._waiting[caller] = items
        return item


class FairSemaphore:
    """A semaphore whose waiters are served from a `FairQueue`."""

    def __init__(self, places: int) -> None:
        self._free = places
        self._waiting: FairQueue[asyncio.Future[None]] = FairQueue()

    def locked(self) -> bool:
        return not self._free

    @asynccontextmanager
    async def held(self, caller: str) -> AsyncIterator[None]:
        await self._acquire(caller)
        try:
            yield
        finally:
            self._release()

    async def _acquire(self, caller: str) -> None:
        if self._free:
            self._free -= 1
            return
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.put(caller, turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self._release()
            raise

    def _release(self) -> None:
        while self._waiting:
            turn = self._waiting.take()
            if not turn.cancelled():
                turn.set_result(None)
                return
        self._free += 1
