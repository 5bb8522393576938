"""Work that is stored once and read back, rather than repeated.

An agent starts from the top after each pause or crash. Whatever it did under a key is then replayed from its log, so
questions, child tasks, tool loops and recovery are one mechanism.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

import msgspec

from isthmus.gateway.jobs.frame import Frame
from isthmus.gateway.jobs.pace import Work
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.events import Step

T = TypeVar("T")

PRELIMINARY = "~"
"""Starts the keys of steps that are not work, such as approvals, and so need not be read back."""


class Steps:
    """One task's steps, by key. Keys are stored, so a released one never changes."""

    def __init__(self, frame: Frame, prerecorded: str | None = None) -> None:
        """`prerecorded` is a step that was stored as begun together with the task, and has not begun yet."""
        self._frame = frame
        self._prerecorded = prerecorded
        self._last = next((key for key in reversed(frame.steps) if not key.startswith(PRELIMINARY)), None)

    @property
    def stored(self) -> Mapping[str, Json]:
        return self._frame.steps

    @property
    def replaying(self) -> bool:
        """Whether the newest stored step has yet to be read back."""
        return self._last is not None

    def has(self, key: str) -> bool:
        return key in self._frame.steps

    def recall(self, key: str, shape: type[T] | Any = Any) -> T | Any:
        """A stored step as `shape`, or None."""
        if key == self._last:
            self._last = None
        return msgspec.convert(self._frame.steps[key], shape) if self.has(key) else None

    def record(self, key: str, value: object = True) -> None:
        """Stores a step with the next commit. `flush` first if the outside world must not get ahead of it."""
        if key == self._prerecorded:
            self._prerecorded = None
        plain = msgspec.to_builtins(value)
        self._frame.steps[key] = plain
        if not key.startswith(PRELIMINARY):
            self._last = None
        self._frame.log(Step(key, plain))

    async def flush(self) -> None:
        await self._frame.run.journal.flush()

    def working(self, *, movable: bool = False) -> AbstractAsyncContextManager[None]:
        """Surrounds work that would be lost if cut off. It waits to begin while the run is pausing or held.

        `movable` work would be lost by a long pause, but another process can take it up at once.
        """
        return self._frame.run.pace.step(self._frame, movable=movable)

    def track(self, work: Work) -> None:
        """The run is not handed to another process until `work` is done, or this process has exited."""
        self._frame.run.pace.track(work)

    async def once(self, key: str, shape: type[T] | Any, work: Callable[[], Awaitable[T]]) -> T:
        """Does `work` unless it has been done. A crash in the middle of it repeats it."""
        if not self.has(key):
            await self._frame.unless_stopped()
            async with self.working():
                self.record(key, await work())
                await self.flush()
        result: T = self.recall(key, shape)
        return result

    async def begin(self, key: str) -> bool:
        """Stores that something unsafe to repeat is about to happen. False if it already was, so may have happened."""
        if self.recall(key):
            return False
        if key == self._prerecorded:
            self._frame.steps[key] = True
            self._prerecorded = None
        else:
            self.record(key)
            await self.flush()
        return True

    def withdraw_prerecorded(self) -> None:
        """For a task that is suspended before its pre-recorded step began."""
        if self._prerecorded:
            self.record(self._prerecorded, False)
