"""Moving work whose size a caller or a remote chose off the event loop.

A thread frees the loop only between bytecodes, so the work must not be one long call into C. Between its calls it uses
`give_way`.
"""

from __future__ import annotations

import asyncio
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar, TypeVarTuple

from msgspec import Struct
from msgspec.structs import astuple

from isthmus.gateway.garbage import full_collections

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

LARGE = 32_000
"""Bytes past which work leaves the loop. Screening that much takes a few milliseconds."""
HUGE = 1_000_000
"""Bytes past which work has threads of its own, so that what is merely large does not queue behind it."""
_ITEM_BYTES = 16
_CONTAINERS = (tuple, list, dict)
_SCALARS = frozenset({int, float, bool, type(None)})
_SWITCH_SECONDS = 0.0002
_TURN = 0.002
"""Seconds for which a thread works before it looks at the loop again."""
_IDLE = 0.0005
"""A loop that answers within this many seconds has nothing else to do."""
_PATIENCE = 4
"""How many times longer a thread may wait than it has worked, so that a loop that is never idle cannot starve it."""
_LONGEST_WAIT = 0.25

_large = ThreadPoolExecutor(2, "isthmus-large")
_huge = ThreadPoolExecutor(2, "isthmus-huge")


class _QuickSwitching:
    """Shortens Python's switch interval while any work is in a thread.

    The loop gives up the GIL at each system call and SQL statement, and by default waits 5 ms to get it back.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._usual = 0.0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._usual = sys.getswitchinterval()
                sys.setswitchinterval(min(self._usual, _SWITCH_SECONDS))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                sys.setswitchinterval(self._usual)


_quick_switching = _QuickSwitching()


def size_of(value: object, most: int = HUGE) -> int:
    """Roughly the bytes of `value` as JSON. It stops counting once that is more than `most`."""
    size = 0
    # The list grows while it is walked, which is much quicker than popping from it.
    found: list[Any] = [value]
    for item in found:
        kind = type(item)
        if kind is str or kind is bytes:
            size += len(item)
        elif kind in _SCALARS:
            continue
        elif isinstance(item, Struct):
            found += filter(None, astuple(item))
        elif isinstance(item, _CONTAINERS):
            size += _ITEM_BYTES * len(item)
            if size <= most:
                found += item
                if isinstance(item, dict):
                    found += item.values()
        if size > most:
            break
    return size


def is_large(value: object) -> bool:
    return size_of(value, LARGE) > LARGE


async def offload(subject: object, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Does `work` at once if `subject` is small, and otherwise in a thread."""
    size = size_of(subject)
    return work(*arguments) if size <= LARGE else await offload_sized(size, work, *arguments)


async def offload_sized(size: int, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """For a caller that knows how many bytes the work amounts to."""
    if size <= LARGE:
        return work(*arguments)
    if size <= HUGE:
        return await in_thread(_large, work, *arguments)
    with full_collections.put_off():
        return await in_thread(_huge, work, *arguments)


class _Turns:
    """Lets one thread wait while the event loop has work.

    A small request gives up the GIL about a hundred times, and would else wait each time for a call into C to end.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._resumed = time.perf_counter()
        self._credit = 0.0

    def give_way(self) -> None:
        stopped = time.perf_counter()
        if stopped - self._resumed < _TURN:
            return
        deadline = stopped + min(self._credit + (stopped - self._resumed) * _PATIENCE, _LONGEST_WAIT)
        while time.perf_counter() < deadline and not self._loop_is_idle(deadline):
            pass
        self._resumed = time.perf_counter()
        self._credit = max(deadline - self._resumed, 0)

    def _loop_is_idle(self, deadline: float) -> bool:
        asked, answered = time.perf_counter(), threading.Event()
        self._loop.call_soon_threadsafe(answered.set)
        return answered.wait(deadline - asked) and time.perf_counter() - asked < _IDLE


_in_thread = threading.local()


def give_way() -> None:
    """In one of our threads, lets the event loop catch up. Anywhere else it does nothing."""
    if turns := getattr(_in_thread, "turns", None):
        turns.give_way()


async def in_thread(pool: ThreadPoolExecutor, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    loop = asyncio.get_running_loop()

    def run() -> T:
        _in_thread.turns = _Turns(loop)
        with _quick_switching:
            return work(*arguments)

    return await loop.run_in_executor(pool, copy_context().run, run)
