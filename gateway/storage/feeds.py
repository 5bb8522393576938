"""Following a task's log as it grows, whichever process writes it.

A reader holds a position and no queue, so a slow one can neither stall the writer nor pile up memory: once it falls
behind the few recent entries, it reads from the store.
"""

from __future__ import annotations

import asyncio
from collections import deque
from contextlib import suppress
from types import TracebackType

from isthmus.gateway.errors import Unavailable
from isthmus.gateway.storage.tasks import TaskStore
from isthmus.gateway.tasks.events import Entry, Status, Step
from isthmus.gateway.tasks.task import TaskView

RECENT = 128
PAGE = 500


class Feed:
    """The latest entries of one task's log, and the readers that wait for more."""

    __slots__ = ("head", "recent", "sleepers", "users")

    def __init__(self) -> None:
        self.head: int | None = None
        self.recent: deque[Entry] = deque(maxlen=RECENT)
        self.sleepers: set[asyncio.Future[None]] = set()
        self.users = 0

    def advance(self, head: int) -> None:
        if self.head is None or head > self.head:
            self.head = head
            self.wake()

    def wake(self) -> None:
        for sleeper in self.sleepers:
            _rouse(sleeper)


def _rouse(sleeper: asyncio.Future[None]) -> None:
    if not sleeper.done():
        sleeper.set_result(None)


class Feeds:
    """The feeds of the tasks that this process is working on or watching."""

    def __init__(self, store: TaskStore) -> None:
        self.store = store
        self.closed = False
        self._feeds: dict[str, Feed] = {}

    def open(self, task_id: str) -> Feed:
        feed = self._feeds.get(task_id) or self._feeds.setdefault(task_id, Feed())
        feed.users += 1
        return feed

    def release(self, task_id: str) -> None:
        feed = self._feeds[task_id]
        feed.users -= 1
        if not feed.users:
            del self._feeds[task_id]

    def publish(self, entries: list[tuple[str, Entry]]) -> None:
        """Passes on entries that this process has just stored."""
        for task_id, entry in entries:
            if feed := self._feeds.get(task_id):
                if feed.recent and feed.recent[-1].seq != entry.seq - 1:
                    feed.recent.clear()
                feed.recent.append(entry)
                feed.advance(entry.seq)

    async def refresh(self) -> None:
        """Finds out what other processes have stored."""
        if self._feeds:
            for task_id, head in (await self.store.heads(list(self._feeds))).items():
                if feed := self._feeds.get(task_id):
                    feed.advance(head)

    def close(self) -> None:
        self.closed = True
        for feed in self._feeds.values():
            feed.wake()


class Watch:
    """A context manager that keeps a view up to date."""

    def __init__(self, feeds: Feeds, view: TaskView) -> None:
        self.view = view
        self._feeds = feeds

    def __enter__(self) -> Watch:
        self._feed = self._feeds.open(self.view.task.id)
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._feeds.release(self.view.task.id)

    async def next(self, timeout: float | None = None) -> list[Entry]:
        """The next entries, already applied to the view, or none once `timeout` has passed.

        A batch ends where the task pauses or finishes. Raises `Unavailable` when this process shuts down.
        """
        loop = asyncio.get_running_loop()
        deadline = None if timeout is None else loop.time() + timeout
        while True:
            unreachable = True
            with suppress(Unavailable):
                if entries := await self._catch_up():
                    return entries
                unreachable = False
            if self._feeds.closed:
                raise Unavailable(f"The gateway is shutting down. Task {self.view.task.id} is kept; ask for it again.")
            if deadline is not None and loop.time() >= deadline:
                return []
            await self._sleep(loop.time() + 0.5 if unreachable else deadline)

    async def _sleep(self, until: float | None) -> None:
        loop = asyncio.get_running_loop()
        sleeper = loop.create_future()
        self._feed.sleepers.add(sleeper)
        timer = None if until is None else loop.call_at(until, _rouse, sleeper)
        try:
            await sleeper
        finally:
            self._feed.sleepers.discard(sleeper)
            if timer:
                timer.cancel()

    async def _catch_up(self) -> list[Entry]:
        feed, task, store = self._feed, self.view.task, self._feeds.store
        if feed.head is None:
            feed.advance((await store.heads([task.id])).get(task.id, 0))
        while feed.head is not None and task.seq < feed.head:
            if feed.recent and feed.recent[0].seq <= task.seq + 1 <= feed.recent[-1].seq:
                through = feed.recent[-1].seq
                entries = [entry for entry in feed.recent if entry.seq > task.seq and type(entry.event) is not Step]
            else:
                through = min(feed.head, task.seq + PAGE)
                entries = await store.entries(task.id, task.seq, through)
            for position, entry in enumerate(entries):
                self.view.apply(entry)
                if isinstance(entry.event, Status) and not entry.event.state.running:
                    return entries[: position + 1]
            task.seq = through
            if entries:
                return entries
        return []
