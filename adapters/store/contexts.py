"""Reading a context onward from a place in it."""

from __future__ import annotations

from isthmus.adapters.store.logs import FINISHED, TaskLogs, decode_task
from isthmus.gateway.tasks.cursors import Position
from isthmus.gateway.tasks.task import Task


class ContextLogs(TaskLogs):
    """Adds the read whose work does not grow with the length of a context."""

    async def earlier_after(self, task: Task, position: Position, limit: int) -> list[Task]:
        rows = await self._database.rows(
            "SELECT body FROM tasks WHERE context_id = $1 AND caller = $2 AND card || '' = $3 AND updated_at <= $4"
            f" AND (updated_at, id) > ($5, $6) AND state IN ({FINISHED}) ORDER BY updated_at, id LIMIT $7",
            *(task.context_id, task.caller.name, task.card_name, task.created_at, *position, limit),
        )
        return [decode_task(row[0]) for row in rows]
