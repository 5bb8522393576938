"""Full pages of tasks, when the store cannot tell by itself which tasks belong on them."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from isthmus.gateway.storage.tasks import Query
from isthmus.gateway.tasks.cursors import Position
from isthmus.gateway.tasks.task import Task

Page = tuple[list[Task], Position | None]
"""Tasks, and the `before` of the next page if there is one."""

LARGEST_BATCH = 500


async def full_page(find: Callable[[Query], Awaitable[list[Task]]], query: Query, keep: Callable[[Task], bool]) -> Page:
    """Reads on until it has a page of tasks to `keep` and one more, or there are no more."""
    kept: list[Task] = []
    batch = replace(query, limit=query.limit + 1)
    while True:
        found = await find(batch)
        kept += filter(keep, found)
        if len(kept) > query.limit or len(found) < batch.limit:
            return first_page(kept, query.limit)
        batch = replace(batch, before=position(found[-1]), limit=min(batch.limit * 4, LARGEST_BATCH))


def first_page(tasks: list[Task], limit: int, *, more: bool = False) -> Page:
    """`more` says that others follow the last of `tasks`."""
    page = tasks[:limit]
    return page, position(page[-1]) if page and (more or len(tasks) > limit) else None


def position(task: Task) -> Position:
    return task.updated_at, task.id
