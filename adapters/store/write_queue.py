"""Writes that wait for a connection, and the batches in which they get it."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, Protocol, TypeVar

from isthmus.adapters.store.commit_delay import CommitDelay
from isthmus.gateway.fairness import in_turn


class Queued(Protocol):
    """As much of a write as decides its place."""

    caller: str
    size: int


W = TypeVar("W", bound=Queued)


class WriteQueue(Generic[W]):
    """Hands one batch at a time to `store`. When writes have to wait, each caller has its turn."""

    def __init__(self, store: Callable[[list[W]], Awaitable[None]], most_writes: int, most_bytes: int) -> None:
        self._store = store
        self._most_writes = most_writes
        self._most_bytes = most_bytes
        self._queue: list[W] = []
        self._writer: asyncio.Task[None] | None = None
        self._wrote_large = False
        self._delay = CommitDelay()

    def add(self, write: W, *, can_wait: bool) -> None:
        self._queue.append(write)
        self._delay.arrived(len(self._queue), can_wait=can_wait)
        self._writer = self._writer or asyncio.create_task(self._drain())

    async def close(self) -> None:
        if self._writer:
            await asyncio.wait([self._writer], timeout=5)
        if writer := self._writer:
            writer.cancel()
            await asyncio.wait([writer])

    async def _drain(self) -> None:
        try:
            while self._queue:
                await self._delay.wait(len(self._queue))
                batch = self._next_batch()
                await self._store(batch)
                self._delay.committed(len(batch))
        finally:
            self._writer = None

    def _next_batch(self) -> list[W]:
        """A large write goes alone. Whatever gathered meanwhile goes before the next one, and so do other callers."""
        queue, most_bytes = self._queue, self._most_bytes
        if len(queue) <= self._most_writes and sum(write.size for write in queue) <= most_bytes:
            self._queue, self._wrote_large = [], False
            return queue
        batch: list[W] = []
        queue = in_turn(queue, lambda write: write.caller)
        if self._wrote_large or queue[0].size <= most_bytes:
            room = most_bytes
            for write in queue:
                if write.size <= room and len(batch) < self._most_writes:
                    batch.append(write)
                    room -= write.size
        batch = batch or queue[:1]
        taken = set(map(id, batch))
        self._queue = [write for write in self._queue if id(write) not in taken]
        self._wrote_large = batch[0].size > most_bytes
        if self._wrote_large:
            self._queue.sort(key=lambda write: write.caller == batch[0].caller)
        return batch
