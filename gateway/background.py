"""Work that goes on beside the caller's."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Generic, TypeVar

T = TypeVar("T")


async def shielded(work: Coroutine[Any, Any, T]) -> T:
    """Lets `work` finish even if the caller is canceled. Its failure is then nobody's, and is not reported."""
    task = asyncio.create_task(work)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return await asyncio.shield(task)


async def cancel_and_wait(*tasks: asyncio.Future[Any] | None) -> None:
    """Returns once each has finished cleaning up, and raises none of their errors."""
    if unfinished := [task for task in tasks if task and task.cancel()]:
        await asyncio.wait(unfinished)


@asynccontextmanager
async def meanwhile(*duties: Coroutine[Any, Any, object]) -> AsyncIterator[None]:
    """Runs each for as long as the block lasts."""
    tasks = [asyncio.create_task(duty) for duty in duties]
    try:
        yield
    finally:
        await cancel_and_wait(*tasks)


@contextmanager
def if_longer_than(seconds: float, duty: Callable[[], Coroutine[Any, Any, None]]) -> Iterator[None]:
    """Runs `duty` from when the block has lasted `seconds` until it ends. A quick block costs no task."""
    started: list[asyncio.Task[None]] = []
    timer = asyncio.get_running_loop().call_later(seconds, lambda: started.append(asyncio.create_task(duty())))
    try:
        yield
    finally:
        timer.cancel()
        for task in started:
            task.cancel()


class BackgroundTasks:
    """Holds on to tasks until they end, since the event loop does not."""

    def __init__(self) -> None:
        self.running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        return self.adopt(asyncio.create_task(work))

    def adopt(self, task: asyncio.Task[T]) -> asyncio.Task[T]:
        self.running.add(task)
        task.add_done_callback(self.running.discard)
        return task

    async def finish(self, seconds: float | None = None) -> None:
        """Waits for them, and cancels any that is still running after `seconds`."""
        if self.running:
            _, late = await asyncio.wait(self.running, timeout=seconds)
            for task in late:
                task.cancel()

    async def cancel(self) -> None:
        for task in self.running:
            task.cancel()
        await asyncio.gather(*self.running, return_exceptions=True)


class Shared(Generic[T]):
    """Runs one piece of work a key at a time. It goes on if the one who started it is canceled."""

    def __init__(self) -> None:
        self.running: dict[Hashable, asyncio.Task[T]] = {}

    def start(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> asyncio.Task[T]:
        def finished(task: asyncio.Task[T]) -> None:
            del self.running[key]
            # Taken, so that a failure which nobody waits for any more is not logged as lost.
            if not task.cancelled():
                task.exception()

        if key not in self.running:
            self.running[key] = asyncio.create_task(work())
            self.running[key].add_done_callback(finished)
        return self.running[key]

    async def run(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        return await asyncio.shield(self.start(key, work))
