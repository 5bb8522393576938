"""Telling whoever listens, or waits, that something has happened."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, ParamSpec

log = logging.getLogger(__name__)
P = ParamSpec("P")


class Listeners(Generic[P]):
    """Callbacks that are told of an event."""

    def __init__(self) -> None:
        self._listeners: dict[object, Callable[P, None]] = {}

    def add(self, listener: Callable[P, None]) -> Callable[[], None]:
        """Returns the function that removes it."""
        self._listeners[handle := object()] = listener

        def remove() -> None:
            self._listeners.pop(handle, None)

        return remove

    def tell(self, *arguments: P.args, **named: P.kwargs) -> None:
        """One that fails harms neither the others nor the teller."""
        for listener in list(self._listeners.values()):
            try:
                listener(*arguments, **named)
            except Exception:
                log.exception("A listener failed.")


class Signal:
    """Wakes those who are waiting when it rings. Unlike an event, it does not stay set."""

    def __init__(self) -> None:
        self._event: asyncio.Event | None = None

    def notify(self) -> None:
        if self._event:
            self._event.set()
            self._event = None

    async def wait(self, seconds: float | None = None) -> None:
        self._event = self._event or asyncio.Event()
        await set_within(self._event, seconds)


async def set_within(event: asyncio.Event, seconds: float | None) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
