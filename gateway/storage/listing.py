"""Reading the logs of many tasks without holding them all at once."""

from collections.abc import AsyncIterator
from typing import Protocol

from isthmus.gateway.offload import HUGE
from isthmus.gateway.tasks.task import Task, TaskView


class Logs(Protocol):
    """What a list needs of the store."""

    async def views(self, tasks: list[Task]) -> list[TaskView]: ...

    async def log_sizes(self, task_ids: list[str]) -> dict[str, int]:
        """The bytes that `views` would read for each task."""


async def in_batches(logs: Logs, tasks: list[Task]) -> AsyncIterator[list[TaskView]]:
    """The tasks' views in order, about a megabyte or else one task at a time."""
    sizes = await logs.log_sizes([task.id for task in tasks])
    batch: list[Task] = []
    held = 0
    for task in tasks:
        size = sizes.get(task.id, 0)
        if batch and held + size > HUGE:
            yield await logs.views(batch)
            batch, held = [], 0
        batch.append(task)
        held += size
    if batch:
        yield await logs.views(batch)
