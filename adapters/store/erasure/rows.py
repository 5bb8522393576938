"""Counting and deleting a caller's rows."""

from __future__ import annotations

import asyncio

from msgspec import Struct

from isthmus.adapters.store import retention
from isthmus.adapters.store.database import Database, Transaction
from isthmus.adapters.store.erasure.trail import TrailEraser
from isthmus.adapters.store.logs import FINISHED
from isthmus.adapters.store.tokens import TokenRows

_ROOTS = "FROM tasks WHERE caller = $1 AND root_id IS NULL"
_COUNTED = {
    "runs": _ROOTS,
    "unfinished": "FROM runs WHERE caller = $1",
    "child_tasks": "FROM tasks WHERE root_id IS NOT NULL AND caller = $1",
    "webhooks": "FROM webhooks WHERE (SELECT caller FROM tasks WHERE tasks.id = webhooks.task_id) = $1",
    "notes": "FROM notes WHERE caller = $1",
    "credentials": "FROM sealed WHERE owner = $1",
}


class Holdings(Struct, frozen=True):
    """How much a database has of one caller."""

    runs: int
    unfinished: int
    child_tasks: int
    webhooks: int
    notes: int
    credentials: int
    audit_texts: int


class CallerRows:
    """One caller's part of a database."""

    def __init__(self, database: Database, caller: str) -> None:
        self.trail = TrailEraser(database, caller)
        self._database = database
        self._caller = caller

    async def holdings(self) -> Holdings | None:
        """None if the database has never heard of the caller."""
        counts: dict[str, int] = {}
        for name, rows in _COUNTED.items():
            [(counts[name],)] = await self._database.scan(f"SELECT count(*) {rows}", self._caller)
        records, with_text = await self.trail.count()
        known = any(counts.values()) or records or await self._has_spend_or_token()
        return Holdings(**counts, audit_texts=with_text) if known else None

    async def unfinished(self) -> list[str]:
        rows = await self._database.rows("SELECT root_id FROM runs WHERE caller = $1", self._caller)
        return [root_id for (root_id,) in rows]

    async def has_runs(self) -> bool:
        return bool(await self._database.rows(f"SELECT 1 {_ROOTS} LIMIT 1", self._caller))

    async def delete(self) -> None:
        """All but unfinished runs. It goes in small writes, and can be done again if it is cut off."""
        caller = self._caller
        while await self._database.write(self._delete_runs, retention.LOCK):
            await asyncio.sleep(retention.REST)
        await self._database.execute("DELETE FROM notes WHERE caller = $1", caller, lock="notes")
        await self._database.execute("DELETE FROM sealed WHERE owner = $1", caller, lock=f"sealed/{caller}")

    async def _delete_runs(self, transaction: Transaction) -> bool:
        sql = f"SELECT id, seq {_ROOTS} AND state || '' IN ({FINISHED}) ORDER BY updated_at LIMIT {retention.ROWS}"
        if not (found := await transaction.rows(sql, self._caller)):
            return False
        roots, tasks = await retention.delete_runs(transaction, found)
        transaction.put("DELETE FROM task_keys WHERE task_id = ANY($1) AND expires_at IS NOT NULL", roots)
        transaction.put("DELETE FROM model_calls WHERE task_id = ANY($1)", tasks)
        transaction.put("DELETE FROM serial_queue WHERE task_id = ANY($1)", tasks)
        return True

    async def _has_spend_or_token(self) -> bool:
        charged = await self._database.rows("SELECT 1 FROM charges WHERE caller = $1 LIMIT 1", self._caller)
        return bool(charged) or any(each.caller.name == self._caller for each in await TokenRows(self._database).all())
