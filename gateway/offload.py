"""Moving work whose size a caller or a remote chose off the event loop.

A thread frees the loop only between bytecodes, so the work must not be one long call into C.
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

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

LARGE = 32_000
"""Bytes past which work leaves the loop. Screening that much takes a few milliseconds."""
HUGE = 1_000_000
"""Bytes past which work has threads of its own, so that what is merely large does not queue behind it."""
_ITEM_BYTES = 16
_CONTAINERS = (tuple, list, dict)
_SWITCH_SECONDS = 0.0002
_BYTES_A_SECOND = 500_000_000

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
    waiting: list[Any] = [value]
    while waiting and size <= most:
        item = waiting.pop()
        kind = type(item)
        if kind is str or kind is bytes:
            size += len(item)
        elif isinstance(item, Struct):
            waiting += filter(None, astuple(item))
        elif isinstance(item, _CONTAINERS):
            size += _ITEM_BYTES * len(item)
            if size <= most:
                waiting += item
                if isinstance(item, dict):
                    waiting += item.values()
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
    return await in_thread(_huge if size > HUGE else _large, work, *arguments)


def give_way(size: int) -> None:
    """Follows a call into C over `size` bytes. In one of our threads, it leaves the loop about as long to catch up."""
    if threading.current_thread().name.startswith("isthmus-huge"):
        time.sleep(size / _BYTES_A_SECOND)


async def in_thread(pool: ThreadPoolExecutor, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    def run() -> T:
        with _quick_switching:
            return work(*arguments)

    return await asyncio.get_running_loop().run_in_executor(pool, copy_context().run, run)
