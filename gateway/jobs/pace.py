"""Lets a run finish the steps in flight and start no other: for a pause, a lost client or a shutdown."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Collection
from concurrent.futures import Future
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

from isthmus.gateway.signals import Signal

_enclosing: ContextVar[tuple[object, ...]] = ContextVar("enclosing", default=())


Work = Future[Any] | asyncio.Future[Any]
"""The future of something that canceling its task does not stop at once: a thread, or a process."""


class Pace:
    """Tracks a run's steps in flight, and says whether another may start."""

    def __init__(self, held: bool = False) -> None:
        self.held = held
        self.stopping = False
        self._in_flight: dict[object, object] = {}
        """Each step, with its owner."""
        self._movable: set[object] = set()
        self._changed = Signal()
        self._outside: set[Work] = set()

    def track(self, work: Work) -> None:
        self._outside.add(work)
        work.add_done_callback(self._outside.discard)

    def unfinished(self) -> list[Work]:
        """The tracked work that goes on. Another process must not start it again meanwhile."""
        return list(self._outside)

    def hold(self, held: bool) -> None:
        self.held = held
        self._changed.notify()

    def stop(self) -> None:
        self.stopping = True

    def move(self) -> None:
        """The run is going to another process, so the steps which that can take up are no longer waited for."""
        for step in self._movable:
            self._in_flight.pop(step, None)
        self._changed.notify()

    @property
    def open(self) -> bool:
        """Whether a new step may start. A step inside a step is part of the one in flight."""
        return not (self.held or self.stopping) or not self._in_flight.keys().isdisjoint(_enclosing.get())

    async def go_ahead(self) -> None:
        while not self.open:
            await self._changed.wait()

    @asynccontextmanager
    async def step(self, owner: object = None, *, movable: bool = False) -> AsyncIterator[None]:
        await self.go_ahead()
        step = object()
        self._in_flight[step] = owner
        if movable:
            self._movable.add(step)
        token = _enclosing.set((*_enclosing.get(), step))
        try:
            yield
        finally:
            _enclosing.reset(token)
            self._movable.discard(step)
            self._in_flight.pop(step, None)
            self._changed.notify()

    def join(self, owners: Collection[object]) -> None:
        """Makes what the caller does part of those owners' steps in flight, which may be waiting for it."""
        _enclosing.set(tuple(step for step, owner in self._in_flight.items() if owner in owners))

    async def park(self) -> NoReturn:
        """Waits to be canceled. The steps around the caller cannot finish now, so they are no longer waited for."""
        for step in _enclosing.get():
            self._in_flight.pop(step, None)
        self._changed.notify()
        while True:
            await self._changed.wait()

    async def quiet(self) -> None:
        while self._in_flight:
            await self._changed.wait()
