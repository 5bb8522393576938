"""Reading tasks and their logs."""

from __future__ import annotations

import msgspec

from isthmus.adapters.store.database import Database, Row
from isthmus.adapters.store.event_pieces import read_pieces
from isthmus.gateway.json import Json
from isthmus.gateway.json_pieces import decode
from isthmus.gateway.offload import HUGE, offload_sized
from isthmus.gateway.storage.tasks import Query
from isthmus.gateway.tasks.events import Entry, Event, Step
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import Task, TaskView

decode_task = msgspec.json.Decoder(Task).decode
_event = msgspec.json.Decoder(Event).decode

_EVENTS = f"SELECT task_id, seq, at, CASE WHEN length(body) <= {HUGE} THEN body END FROM events"
"""A huge body is left out, to be read off the event loop."""
_SIZES = """
    SELECT task_id, sum(size) FROM (
        SELECT task_id, length(body) AS size FROM events WHERE task_id = ANY($1) AND step = 0
        UNION ALL SELECT task_id, length(body) FROM event_pieces WHERE task_id = ANY($1) AND step = 0
    ) AS bodies GROUP BY task_id
"""
_DECODING_DISCOUNT = 20
"""How many times quicker a byte is decoded than screened."""

FINISHED = ", ".join(f"'{state}'" for state in State if state.finished)
NEWEST_FIRST = "ORDER BY updated_at DESC, id DESC"


def _decode_event(body: bytes) -> Event:
    event: Event = _event(body) if len(body) <= HUGE else msgspec.convert(decode(body), Event)
    return event


def _tasks(rows: list[Row]) -> list[Task]:
    return [decode_task(row[0]) for row in rows]


def _awaits(task: Task, approval_id: str | None) -> bool:
    approval = task.status.waiting.approval if task.status.waiting else None
    return approval is not None and approval_id in (None, approval.id)


class TaskLogs:
    """The reading half of the `TaskStore`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def task(self, task_id: str) -> Task | None:
        return next(iter(_tasks(await self._database.rows("SELECT body FROM tasks WHERE id = $1", task_id))), None)

    async def views(self, tasks: list[Task]) -> list[TaskView]:
        views = {task.id: TaskView(task) for task in tasks}
        if views:
            rows = await self._database.rows(
                f"{_EVENTS} WHERE task_id = ANY($1) AND step = 0 ORDER BY task_id, seq", list(views)
            )
            # The log may have grown since the task was read.
            for task_id, entry in await self._entries([row for row in rows if row[1] <= views[row[0]].task.seq]):
                views[task_id].fold(entry)
        return list(views.values())

    async def entries(self, task_id: str, after: int, through: int) -> list[Entry]:
        rows = await self._database.rows(
            f"{_EVENTS} WHERE task_id = $1 AND seq > $2 AND seq <= $3 AND step = 0 ORDER BY seq",
            *(task_id, after, through),
        )
        return [entry for _, entry in await self._entries(rows)]

    async def _entries(self, rows: list[Row]) -> list[tuple[str, Entry]]:
        """Decodes rows of `_EVENTS`. It fetches the bodies that were left out, unless they have just been pruned."""
        whole = []
        for task_id, seq, at, body in rows:
            if pieces := [body] if body is not None else await read_pieces(self._database, task_id, seq):
                whole.append((task_id, seq, at, pieces))

        def decoded() -> list[tuple[str, Entry]]:
            return [(task_id, Entry(seq, at, _decode_event(b"".join(each)))) for task_id, seq, at, each in whole]

        size = sum(len(piece) for row in whole for piece in row[3])
        return await offload_sized(size // _DECODING_DISCOUNT, decoded)

    async def log_sizes(self, task_ids: list[str]) -> dict[str, int]:
        return {task_id: int(size) for task_id, size in await self._database.rows(_SIZES, task_ids)}

    async def steps(self, task_id: str) -> dict[str, Json]:
        rows = await self._database.rows(f"{_EVENTS} WHERE task_id = $1 AND step = 1 ORDER BY seq", task_id)
        events = (entry.event for _, entry in await self._entries(rows))
        return {step.key: step.value for step in events if isinstance(step, Step)}

    async def heads(self, task_ids: list[str]) -> dict[str, int]:
        rows = await self._database.rows("SELECT id, seq FROM tasks WHERE id = ANY($1)", task_ids)
        return {row[0]: row[1] for row in rows}

    async def children(self, root_id: str) -> list[Task]:
        return _tasks(await self._database.rows("SELECT body FROM tasks WHERE root_id = $1 ORDER BY id", root_id))

    async def earlier(self, task: Task, limit: int) -> list[Task]:
        rows = await self._database.rows(
            "SELECT body FROM tasks WHERE context_id = $1 AND caller = $2 AND card || '' = $3 AND updated_at <= $4"
            f" AND state IN ({FINISHED}) ORDER BY updated_at DESC, id DESC LIMIT $5",
            *(task.context_id, task.caller.name, task.card_name, task.created_at, limit),
        )
        return _tasks(rows[::-1])

    async def awaiting_approval(self, approval_id: str | None = None) -> list[Task]:
        which, arguments = ("= $1", [approval_id]) if approval_id else ("IS NOT NULL", [])
        # Not a join, which PostgreSQL plans very badly while it takes either table to be empty.
        waiting = await self._database.rows(f"SELECT root_id FROM runs WHERE approval_id {which}", *arguments)
        rows = await self._database.rows("SELECT body FROM tasks WHERE id = ANY($1)", [row[0] for row in waiting])
        # Between the two queries a run may have gone on, even to another approval.
        tasks = [task for task in _tasks(rows) if _awaits(task, approval_id)]
        return sorted(tasks, key=lambda task: task.updated_at)

    async def find(self, query: Query) -> list[Task]:
        where, arguments = conditions(query)
        sql = f"SELECT body FROM tasks WHERE {where} {NEWEST_FIRST} LIMIT {query.limit:d}"
        return _tasks(await self._database.scan(sql, *arguments))

    async def count(self, query: Query, most: int) -> int:
        where, arguments = conditions(query)
        sql = f"SELECT count(*) FROM (SELECT 1 FROM tasks WHERE {where} LIMIT {most:d}) AS found"
        return int((await self._database.scan(sql, *arguments))[0][0])


def conditions(query: Query, *earlier: object) -> tuple[str, list[object]]:
    """All that `query` asks for but its words, and the statement's arguments, which begin with `earlier`."""
    tests: list[str] = ["root_id IS NULL"]
    arguments = list(earlier)

    def placeholder(value: object) -> str:
        arguments.append(value)
        return f"${len(arguments)}"

    # The filter that narrows most picks the index. `|| ''` keeps a planner from preferring another's.
    by_state = query.context_id is None and query.state not in (None, State.COMPLETED)
    by_card = query.context_id is None and not by_state
    if by_state:
        tests.append("state <> 'completed'")
    for test, value in (
        ("caller =", query.caller),
        ("card =" if by_card else "card || '' =", query.card),
        ("context_id =", query.context_id),
        ("state =" if by_state else "state || '' =", query.state and query.state.value),
        ("updated_at >=", query.changed_after),
        ("updated_at <", query.changed_before),
    ):
        if value is not None:
            tests.append(f"{test} {placeholder(value)}")
    if query.before:
        tests.append(f"(updated_at, id) < ({placeholder(query.before[0])}, {placeholder(query.before[1])})")
    return " AND ".join(tests), arguments
