"""Bringing the index up to the runs, a few at a time.

Any number of processes may do this at once. A reading is stored only if its run still exists and no newer one is there,
and a run leaves the queue only after that.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence

import msgspec
from msgspec import Struct

from isthmus.adapters.store.database import Database, Transaction
from isthmus.adapters.store.logs import TaskLogs, decode_task
from isthmus.adapters.store.retention import LOCK
from isthmus.adapters.store.search.documents import document
from isthmus.gateway.errors import Unavailable
from isthmus.gateway.guard.redaction import Redactor
from isthmus.gateway.offload import LARGE, offload_sized
from isthmus.gateway.tasks.task import Task

log = logging.getLogger(__name__)

RUNS = 32
"""The most in a batch."""
MOST_STEP_BYTES = 8_000_000
"""Of the logs under a root that are read. The smallest are taken first."""
PATIENCE = 30.0
"""Seconds that a search waits for the index to catch up."""
_WRITE_COST = 20
"""How many times longer a byte takes to index than to store."""
_LAST_ID = "~"

_OLDER = "SELECT id FROM tasks WHERE id <= $1 AND coalesce(root_id, '') = '' ORDER BY id DESC LIMIT $2"
"""`root_id IS NULL` would tempt a planner to sort all the roots."""
_WORKING = """
    SELECT root_id FROM runs WHERE paused = 0
    AND coalesce((SELECT entries FROM search_terms WHERE search_terms.root_id = runs.root_id), 0)
        < (SELECT seq FROM tasks WHERE id = runs.root_id)
        + (SELECT coalesce(sum(seq), 0) FROM tasks WHERE tasks.root_id = runs.root_id)
"""


class Run(Struct):
    """The tasks of a run that are to be read."""

    root: Task
    steps: list[Task]
    entries: int
    """In all its logs."""
    size: int
    """Bytes in the logs that are to be read."""


class Reading(Struct):
    """A row of `search_terms`."""

    root_id: str
    entries: int
    terms: str


class Indexer:
    """Reads runs and stores their terms, without `secrets` or anything that is shaped like one."""

    def __init__(self, database: Database, secrets: Sequence[str]) -> None:
        self._database = database
        self._logs = TaskLogs(database)
        self._redactor = Redactor(secrets)

    async def advance(self) -> bool:
        """Does one batch. False if nothing more waits."""
        return await self._take_from_queue() or await self._backfill()

    async def catch_up(self) -> None:
        """Indexes all that has been said so far, also in runs that are still working."""
        deadline = time.monotonic() + PATIENCE
        # These first, since one that ends meanwhile is then in the queue.
        await self.index([root_id for (root_id,) in await self._database.scan(_WORKING)])
        [(newest,)] = await self._database.rows("SELECT coalesce(max(root_id), '') FROM search_queue")
        while (newest and await self._take_from_queue(newest)) or await self._backfill():
            if time.monotonic() > deadline:
                raise Unavailable(
                    "The search index is still being built, so a search could miss tasks. Try again in a while: "
                    "a running gateway goes on with it, and so does each search."
                )

    async def index(self, root_ids: list[str]) -> None:
        for start in range(0, len(root_ids), RUNS):
            await self._index(root_ids[start : start + RUNS])

    async def _take_from_queue(self, newest: str = _LAST_ID) -> bool:
        sql = f"SELECT root_id, seq FROM search_queue WHERE root_id <= $1 ORDER BY root_id DESC LIMIT {RUNS}"
        queued = await self._database.rows(sql, newest)

        async def dequeue(transaction: Transaction) -> None:
            for root_id, seq in queued:
                transaction.put("DELETE FROM search_queue WHERE root_id = $1 AND seq = $2", root_id, seq)

        if queued:
            await self._index(list({root_id for root_id, _ in queued}))
            await self._database.write(dequeue, LOCK)
        return len(queued) == RUNS

    async def _backfill(self) -> bool:
        for (through,) in await self._database.rows("SELECT through FROM search_backfill"):
            root_ids = [root_id for (root_id,) in await self._database.scan(_OLDER, through, RUNS + 1)]
            await self._index(root_ids[:RUNS])
            if len(root_ids) <= RUNS:
                await self._database.execute("DELETE FROM search_backfill", lock=LOCK)
                return False
            sql = "UPDATE search_backfill SET through = $1 WHERE through > $1"
            await self._database.execute(sql, root_ids[-1], lock=LOCK)
            return True
        return False

    async def _index(self, root_ids: list[str]) -> None:
        try:
            async for runs in self._in_groups(root_ids):
                await self._store(await self._read(runs))
        except msgspec.DecodeError:
            # One damaged run must not hold up all that wait behind it.
            if len(root_ids) == 1:
                log.exception("Could not read a run for the search index", extra={"task_id": root_ids[0]})
                return
            for root_id in root_ids:
                await self._index([root_id])

    async def _in_groups(self, root_ids: list[str]) -> AsyncIterator[list[Run]]:
        """As many runs as can be read in a moment, or else one."""
        group: list[Run] = []
        for run in await self._runs(root_ids):
            if group and sum(each.size for each in group) + run.size > LARGE:
                yield group
                group = []
            group.append(run)
        if group:
            yield group

    async def _runs(self, root_ids: list[str]) -> list[Run]:
        sql = "SELECT body FROM tasks WHERE id = ANY($1) UNION ALL SELECT body FROM tasks WHERE root_id = ANY($1)"
        tasks = [decode_task(body) for (body,) in await self._database.rows(sql, root_ids)]
        sizes = defaultdict(int, await self._logs.log_sizes([task.id for task in tasks]))
        runs = {task.id: Run(task, [], task.seq, sizes[task.id]) for task in tasks if not task.parent_id}
        for task in sorted(tasks, key=lambda task: (sizes[task.id], task.id)):
            if task.parent_id and (run := runs.get(task.root_id)):
                run.entries += task.seq
                if run.size - sizes[run.root.id] < MOST_STEP_BYTES:
                    run.steps.append(task)
                    run.size += sizes[task.id]
        return list(runs.values())

    async def _read(self, runs: list[Run]) -> list[Reading]:
        tasks = [task for run in runs for task in (run.root, *run.steps)]
        views = {view.task.id: view for view in await self._logs.views(tasks)}
        readings = []
        for run in runs:
            steps = [views[step.id] for step in run.steps]
            terms = await offload_sized(run.size, document, views[run.root.id], steps, self._redactor)
            readings.append(Reading(run.root.id, run.entries, terms))
            await asyncio.sleep(0)
        return readings

    async def _store(self, readings: list[Reading]) -> None:
        async def work(transaction: Transaction) -> None:
            sql = "SELECT id FROM tasks WHERE id = ANY($1)"
            existing = {row[0] for row in await transaction.rows(sql, [each.root_id for each in readings])}
            if rows := [msgspec.structs.astuple(each) for each in readings if each.root_id in existing]:
                transaction.put(_upsert(len(rows)), *(value for row in rows for value in row))

        await self._database.write(work, LOCK, size=_WRITE_COST * sum(len(each.terms) for each in readings))


def _upsert(rows: int) -> str:
    """One statement for all, since FTS5 writes a new segment for each."""
    values = ", ".join(f"(${first}, ${first + 1}, ${first + 2})" for first in range(1, 3 * rows, 3))
    return (
        f"INSERT INTO search_terms (root_id, entries, terms) VALUES {values} ON CONFLICT (root_id)"
        " DO UPDATE SET entries = excluded.entries, terms = excluded.terms"
        " WHERE excluded.entries > search_terms.entries"
        " OR (excluded.entries = search_terms.entries AND excluded.terms <> search_terms.terms)"
    )
