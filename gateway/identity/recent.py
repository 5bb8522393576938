"""Answers that are trusted for a moment."""

from __future__ import annotations

import time
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

from isthmus.gateway.background import Shared

T = TypeVar("T")

TRUSTED_FOR = 1.0
"""Seconds for which a credential is not looked up again. It bounds how late a revocation bites."""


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
