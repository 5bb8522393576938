"""The keys under which a function's steps, questions and calls are stored. A released one never changes."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Protocol

import msgspec

from isthmus.gateway.hashing import short_hash

_scope: ContextVar[tuple[StepKeys, str, object] | None] = ContextVar("scope", default=None)


class Keys(Protocol):
    """Names what one attempt at a function does, the same way on every attempt."""

    def next(self, name: str, content: object) -> str: ...

    def inside(self, key: str) -> AbstractContextManager[None]:
        """Surrounds a step's own work, whose keys are counted apart."""


class StepKeys:
    """Names a step by its place in the function, so that it is found again even if a timestamp in it has changed.

    Steps in parallel branches have no fixed order, so there the content takes the place's part.
    """

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._main = asyncio.current_task()

    def next(self, name: str, content: object) -> str:
        scope = _scope.get()
        prefix, main = scope[1:] if scope and scope[0] is self else ("", self._main)
        stem = prefix + name
        if asyncio.current_task() is not main:
            stem += ":" + short_hash(msgspec.json.encode(content, enc_hook=lambda value: type(value).__name__))
        self._counts[stem] += 1
        return f"{stem}#{self._counts[stem]}"

    @contextmanager
    def inside(self, key: str) -> Iterator[None]:
        token = _scope.set((self, f"{key}/", asyncio.current_task()))
        try:
            yield
        finally:
            _scope.reset(token)
