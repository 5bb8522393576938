"""The time that checking a value against a schema may take. A small schema and a small value can ask for years."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from typing import TypeVar, TypeVarTuple

from isthmus.gateway.errors import TooLarge
from isthmus.gateway.offload import HUGE, LARGE, in_thread, offload, size_of

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

ON_THE_LOOP = 0.003
"""Seconds after which a check starts again in a thread."""
SECONDS = 2.0
SECONDS_A_MEGABYTE = 10.0

_slow = ThreadPoolExecutor(2, "isthmus-schema")


class OutOfTime(Exception):
    """A check has used its time. The text completes a sentence, as a violation's does."""


class Timer:
    """Counts one check's CPU time, so that a busy machine refuses nothing that an idle one accepts."""

    def __init__(self, seconds: float, *, on_the_loop: bool = False) -> None:
        self.seconds = seconds
        self.on_the_loop = on_the_loop
        self.choices: dict[int, tuple[object, set[str]]] = {}
        """Each `enum` that the check has met, by its id, with its members' keys."""
        self._ends = time.thread_time() + seconds
        self._earliest_end = time.perf_counter() + seconds

    def check(self) -> None:
        # The wall clock is much cheaper to read, and never runs behind the thread's.
        if time.perf_counter() >= self._earliest_end:
            left = self._ends - time.thread_time()
            if left <= 0:
                raise OutOfTime(f"checking it takes more than {self.seconds:.0f} s, the limit for data of this size")
            self._earliest_end = time.perf_counter() + left


timer: ContextVar[Timer] = ContextVar("timer")


async def limited(subject: object, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Does `work`, which checks `subject` against a schema and can be done twice. Raises `TooLarge` past the limit."""
    size = size_of(subject)
    if size <= LARGE:
        with suppress(OutOfTime):
            return _timed(Timer(ON_THE_LOOP, on_the_loop=True), work, *arguments)
    try:
        if size > HUGE:
            return await offload(subject, lambda: within_limit(subject, work, *arguments))
        return await in_thread(_slow, lambda: within_limit(subject, work, *arguments))
    except OutOfTime as late:
        raise TooLarge(f"The data could not be checked against its schema: {late}.") from late


def within_limit(subject: object, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Does `work` in this thread, under the timer that is running or else a new one. Raises `OutOfTime`."""
    if timer.get(None):
        return work(*arguments)
    seconds = SECONDS + SECONDS_A_MEGABYTE * size_of(subject, sys.maxsize) / 1e6
    return _timed(Timer(seconds), work, *arguments)


def _timed(running: Timer, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    token = timer.set(running)
    try:
        return work(*arguments)
    finally:
        timer.reset(token)
