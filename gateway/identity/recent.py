"""Answers that are trusted for a moment, and work that a crowd shares."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

TRUSTED_FOR = 1.0
"""Seconds for which a credential is not looked up again. It bounds how late a revocation bites."""


class Shared(Generic[T]):
    """Runs one piece of work a key at a time. It goes on if the one who started it is canceled."""

    def __init__(self) -> None:
        self.running: dict[Hashable, asyncio.Task[T]] = {}

    def start(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> asyncio.Task[T]:
        def finished(task: asyncio.Task[T]) -> None:
            del self.running[key]
            # Taken, so that a failure which nobody waits for any more is not logged as lost.
            if not task.cancelled():
                task.exception()

        if key not in self.running:
            self.running[key] = asyncio.create_task(work())
            self.running[key].add_done_callback(finished)
        return self.running[key]

    async def run(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        return await asyncio.shield(self.start(key, work))


class Recent(Generic[T]):
    """Remembers what a look-up returned, but not what it raised, so that guesses take up no room."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, tuple[T, float]] = {}
        self._lookups: Shared[T] = Shared()
        self._sweep_at = 0.0

    async def get(self, key: Hashable, look_up: Callable[[], Coroutine[Any, Any, T]]) -> T:
        asked = time.monotonic()
        if (known := self._answers.get(key)) and asked < known[1]:
            return known[0]
        if asked >= self._sweep_at:
            self._answers = {each: known for each, known in self._answers.items() if asked < known[1]}
            self._sweep_at = asked + TRUSTED_FOR

        async def remember() -> T:
            answer = await look_up()
            self._answers[key] = (answer, asked + TRUSTED_FOR)
            return answer

        return await self._lookups.run(key, remember)

    def clear(self) -> None:
        self._answers.clear()
