"""Remembering a bounded number of answers."""

import threading
from typing import Generic, TypeVar

from cachetools import RRCache

K = TypeVar("K")
V = TypeVar("V")


class Cache(Generic[K, V]):
    """When full it forgets an entry at random, so that it helps less by degrees. Any thread may use it.

    One that forgets the least recently used never hits once more keys than it holds come round in turn.
    """

    def __init__(self, size: int) -> None:
        self._entries: RRCache[K, V] = RRCache(size)
        self._lock = threading.Lock()

    def get(self, key: K) -> V | None:
        try:
            return self._entries[key]
        except KeyError:
            return None

    def values(self) -> list[V]:
        with self._lock:
            return list(self._entries.values())

    def keep(self, key: K, value: V) -> V:
        with self._lock:
            self._entries[key] = value
        return value
