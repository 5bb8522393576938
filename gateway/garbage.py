"""Putting off Python's full garbage collections while a huge value is alive.

Such a collection visits every list and dict in one call that no thread can interrupt. With the millions that one
request can hold, that takes most of a second. Young objects are still collected.
"""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager

AFTERWARDS = 5.0
"""Seconds for which the value is taken to outlive the work on it."""
LONGEST = 120.0
"""Seconds in a row, after which collections are let through for as long as `AFTERWARDS`."""
_NEVER = 2**30


class FullCollections:
    """The collector itself tells it when to look at the time, so it needs no timer."""

    def __init__(self) -> None:
        self._usual: tuple[int, int, int] | None = None
        """The thresholds, while they are raised."""
        self._users = 0
        self._until = 0.0
        """When the last value is taken to be gone."""
        self._deadline = 0.0
        """When they are let through, whatever is alive."""
        self._not_before = 0.0
        """When they may be put off again, after that."""
        gc.callbacks.append(self._review)

    @contextmanager
    def put_off(self) -> Iterator[None]:
        self._users += 1
        if self._usual is None and time.monotonic() >= self._not_before:
            self._deadline, self._usual = time.monotonic() + LONGEST, gc.get_threshold()
            gc.set_threshold(*self._usual[:2], _NEVER)
        try:
            yield
        finally:
            self._until = time.monotonic() + AFTERWARDS
            self._users -= 1

    def _review(self, phase: str, details: object) -> None:
        if self._usual is None:
            return
        if time.monotonic() > self._deadline:
            self._not_before = time.monotonic() + AFTERWARDS
        elif self._users or time.monotonic() < self._until:
            return
        gc.set_threshold(*self._usual)
        self._usual = None


full_collections = FullCollections()
