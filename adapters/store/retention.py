"""Forgetting finished runs, in batches so small that other writes hardly wait."""

from __future__ import annotations

import asyncio
from itertools import accumulate

from isthmus.adapters.store.database import Database, Row, Transaction
from isthmus.adapters.store.logs import FINISHED, decode_task
from isthmus.gateway.clock import DAY
from isthmus.gateway.policy.ledger import period_around
from isthmus.gateway.service.tasks import DUPLICATE_WINDOW

ROWS = 200
EVENTS = 5000
"""About the most log entries in a batch of runs."""
REST = 0.02
LOCK = "retention"
"""Also held by whoever writes to the search index, so that a run which has been removed cannot come back there."""


async def prune(database: Database, before: int, at: int) -> None:
    """Forgets the runs that ended `before`, and what only they needed. It is `at` now."""
    while await database.write(lambda transaction: _runs(transaction, before), LOCK):
        await asyncio.sleep(REST)
    # A budget that is added in mid-month starts from the month's charges, so those outlive their runs.
    await _rows(
        database,
        *("charges", "id", "at < $1 AND NOT EXISTS (SELECT 1 FROM tasks WHERE tasks.id = charges.root_id)"),
        min(before, period_around("month", at)[0]),
    )
    await _rows(database, "unmetered", "task_id", "at < $1", min(before, period_around("month", at)[0]))
    await _rows(database, "accounts", "key", "ends_at < $1", before)
    # Ids begin with the time, and a card is stamped less than a day before each task that begins with it.
    oldest = await database.rows("SELECT body FROM tasks ORDER BY id LIMIT 1")
    await _rows(
        database, "cards", "digest", "used_at < $1", (decode_task(oldest[0][0]).created_at if oldest else at) - DAY
    )


async def _runs(transaction: Transaction, before: int) -> bool:
    found = await transaction.rows(
        f"SELECT id, seq FROM tasks WHERE root_id IS NULL AND updated_at < $1 AND state || '' IN ({FINISHED})"
        f" ORDER BY updated_at LIMIT {ROWS}",
        before,
    )
    if not found:
        return False
    roots, _ = await delete_runs(transaction, found)
    transaction.put(
        "DELETE FROM task_keys WHERE task_id = ANY($1) AND expires_at <= $2", roots, before + DUPLICATE_WINDOW
    )
    return True


async def delete_runs(transaction: Transaction, found: list[Row]) -> tuple[list[str], list[str]]:
    """Takes finished roots' ids and `seq`, and deletes as many as make a batch. Returns those, and all their tasks."""
    earlier = accumulate((seq for _, seq in found), initial=0)
    roots = [root_id for (root_id, _), events in zip(found, earlier, strict=False) if events < EVENTS]
    children = await transaction.rows("SELECT id FROM tasks WHERE root_id = ANY($1)", roots)
    tasks = [*roots, *(row[0] for row in children)]
    transaction.put("DELETE FROM events WHERE task_id = ANY($1)", tasks)
    transaction.put("DELETE FROM event_pieces WHERE root_id = ANY($1)", roots)
    transaction.put("DELETE FROM tasks WHERE id = ANY($1)", tasks)
    transaction.put("DELETE FROM webhooks WHERE task_id = ANY($1)", roots)
    transaction.put("DELETE FROM search_terms WHERE root_id = ANY($1)", roots)
    transaction.put("DELETE FROM search_queue WHERE root_id = ANY($1)", roots)
    transaction.put("DELETE FROM inbox WHERE root_id = ANY($1)", roots)
    transaction.put("DELETE FROM holds WHERE root_id = ANY($1)", roots)
    transaction.put("DELETE FROM task_keys WHERE task_id = ANY($1) AND expires_at IS NULL", roots)
    return roots, tasks


async def _rows(database: Database, table: str, key: str, condition: str, time: int) -> None:
    while found := await database.scan(f"SELECT {key} FROM {table} WHERE {condition} LIMIT {ROWS}", time):
        sql = f"DELETE FROM {table} WHERE {key} = ANY($2) AND {condition}"
        await database.execute(sql, time, [row[0] for row in found], lock=LOCK)
        await asyncio.sleep(REST)
