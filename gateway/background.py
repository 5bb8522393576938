"""Work that goes on beside the caller's."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

T = TypeVar("T")


async def regardless(work: Coroutine[Any, Any, T]) -> T:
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
