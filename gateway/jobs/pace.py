"""Lets a run finish the steps in flight and start no other: for a pause, a lost client or a shutdown."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import NoReturn

from isthmus.gateway.signals import Signal

_enclosing: ContextVar[tuple[object, ...]] = ContextVar("enclosing", default=())


class Pace:
    """Tracks a run's steps in flight, and says whether another may start."""

    def __init__(self, held: bool = False) -> None:
        self.held = held
        self.stopping = False
        self._in_flight: set[object] = set()
        self._changed = Signal()

    def hold(self, held: bool) -> None:
        self.held = held
        self._changed.notify()

    def stop(self) -> None:
        self.stopping = True

    @property
    def open(self) -> bool:
        """Whether a new step may start. A step inside a step is part of the one in flight."""
        return not (self.held or self.stopping) or not self._in_flight.isdisjoint(_enclosing.get())

    async def go_ahead(self) -> None:
        while not self.open:
            await self._changed.wait()

    @asynccontextmanager
    async def step(self) -> AsyncIterator[None]:
        await self.go_ahead()
        step = object()
        self._in_flight.add(step)
        token = _enclosing.set((*_enclosing.get(), step))
        try:
            yield
        finally:
            _enclosing.reset(token)
            self._in_flight.discard(step)
            self._changed.notify()

    async def park(self) -> NoReturn:
        """Waits to be canceled. The steps around the caller cannot finish now, so they are no longer waited for."""
        self._in_flight.difference_update(_enclosing.get())
        self._changed.notify()
        while True:
            await self._changed.wait()

    async def quiet(self) -> None:
        while self._in_flight:
            await self._changed.wait()
