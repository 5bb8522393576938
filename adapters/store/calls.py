"""Rows of model calls that span two processes, and of the queues of `serial` cards."""

from __future__ import annotations

from collections.abc import Callable

import msgspec

from isthmus.adapters.store.database import Database, Row, Transaction
from isthmus.adapters.store.logs import FINISHED, decode_task
from isthmus.adapters.store.tasks import check_fence
from isthmus.gateway.clock import now
from isthmus.gateway.models.calls import Call, CallRequest, Report, Verdict
from isthmus.gateway.storage.calls import Queued, StoredCall
from isthmus.gateway.tasks.leases import Lease

_encode = msgspec.json.encode
_request = msgspec.json.Decoder(CallRequest).decode
_report = msgspec.json.Decoder(Report).decode
_verdict = msgspec.json.Decoder(Verdict).decode

_ROUND = 2**32
"""A serial queue's positions come in rounds of this many. A task joins the round after its caller's last, or else
after the one being served, so that callers take turns and the first in the queue stays first."""

_CALLS = (
    "SELECT id, task_id, request, verdict, report, closed, expires_at,"
    f" (SELECT state FROM tasks WHERE tasks.id = task_id) IN ({FINISHED}) FROM model_calls"
)


def _stored(row: Row) -> StoredCall:
    call_id, task_id, request, verdict, report, closed, expires_at, ended = row
    decided = _verdict(verdict) if verdict else None
    return StoredCall(call_id, task_id, _request(request), decided, _report(report), bool(closed or ended), expires_at)


class CallRows:
    """The `CallStore` in the database. A write holds the lock named by each call's id."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def write(self, served: list[Call], paid: list[Call], over: list[str], expires_at: int) -> None:
        reports = [(call.id, call.task_id, _encode(call.request), _encode(call.report)) for call in served]
        verdicts = [(call.id, call.verdict and _encode(call.verdict), int(call.closed)) for call in paid]

        async def work(transaction: Transaction) -> None:
            for report in reports:
                transaction.put(
                    "INSERT INTO model_calls VALUES ($1, $2, $3, $4, $5, NULL, 0)"
                    " ON CONFLICT (id) DO UPDATE SET report = excluded.report, expires_at = excluded.expires_at",
                    *(*report, expires_at),
                )
            for verdict in verdicts:
                transaction.put(
                    "UPDATE model_calls SET verdict = $2, closed = $3"
                    " WHERE id = $1 AND closed = 0 AND (verdict IS NULL OR verdict = $2)",
                    *verdict,
                )
            if over:
                transaction.put("DELETE FROM model_calls WHERE id = ANY($1)", over)

        await self._database.write(work, *(call.id for call in (*served, *paid)))

    async def renew(self, call_ids: list[str], expires_at: int) -> None:
        async def work(transaction: Transaction) -> None:
            sql = "UPDATE model_calls SET expires_at = $2 WHERE id = ANY($1) AND expires_at < $2"
            transaction.put(sql, call_ids, expires_at)

        await self._database.write(work, *call_ids)

    async def read(self, call_ids: list[str], task_ids: list[str]) -> list[StoredCall]:
        sql = f"{_CALLS} WHERE id = ANY($1) OR task_id = ANY($2) ORDER BY id"
        return list(map(_stored, await self._database.rows(sql, call_ids, task_ids)))

    def on_change(self, callback: Callable[[], None]) -> None:
        self._database.on_change(callback)


def _queued(row: Row) -> Queued:
    task_id, active_at, state, ended_body = row
    if ended_body is None:
        # A task is stored before it joins, so one that is not there has been pruned.
        return Queued(task_id, state is None, False, active_at)
    task = decode_task(ended_body)
    return Queued(task_id, True, task.status.stop_reason in ("cost_cap", "budget"), max(active_at, task.updated_at))


class SerialRows:
    """The `SerialQueues` in the database."""

    _LOCK = "serial"
    """Held by every write, so that no two tasks are given one position."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def join(self, card: str, task_id: str) -> None:
        async def work(transaction: Transaction) -> None:
            [(first, own_last)] = await transaction.rows(
                "SELECT min(position),"
                " max(CASE WHEN caller = (SELECT caller FROM tasks WHERE id = $2) THEN position END)"
                " FROM serial_queue LEFT JOIN tasks ON tasks.id = task_id WHERE serial_queue.card = $1",
                *(card, task_id),
            )
            after = first if own_last is None else own_last
            start = 0 if after is None else (after // _ROUND + 1) * _ROUND
            [(last,)] = await transaction.rows(
                "SELECT max(position) FROM serial_queue WHERE position >= $1 AND position < $2", start, start + _ROUND
            )
            transaction.put(
                "INSERT INTO serial_queue VALUES ($1, $2, $3, 0) ON CONFLICT (task_id) DO NOTHING",
                *((last or start) + 1, card, task_id),
            )

        await self._database.write(work, self._LOCK)

    async def tasks(self, card: str, most: int | None = None) -> list[Queued]:
        rows = await self._database.rows(
            f"SELECT task_id, active_at, state, CASE WHEN state IN ({FINISHED}) THEN body END"
            " FROM serial_queue LEFT JOIN tasks ON tasks.id = task_id WHERE serial_queue.card = $1"
            f" ORDER BY position{'' if most is None else f' LIMIT {most:d}'}",
            card,
        )
        return list(map(_queued, rows))

    async def leave(self, task_ids: list[str], lease: Lease) -> None:
        async def work(transaction: Transaction) -> None:
            await check_fence(transaction, lease)
            transaction.put("DELETE FROM serial_queue WHERE task_id = ANY($1)", task_ids)

        await self._database.write(work, self._LOCK, lease.root_id)

    async def note_activity(self, task_id: str) -> None:
        sql = "UPDATE serial_queue SET active_at = $2 WHERE task_id = $1"
        await self._database.execute(sql, task_id, now(), lock=self._LOCK)
