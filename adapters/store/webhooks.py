"""Webhooks. Each write holds its task's lock, as the task's own commits do, so neither can miss the other."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from isthmus.adapters.store.database import Database, Transaction
from isthmus.gateway.clock import now
from isthmus.gateway.storage.webhooks import MOST_WEBHOOKS, Due, Webhook, too_many
from isthmus.gateway.tasks.parts import new_id

_WEBHOOKS = "SELECT task_id, id, lane, body, delivered, attempts FROM webhooks WHERE task_id = $1"
_CALLER = "coalesce((SELECT caller FROM tasks WHERE tasks.id = webhooks.task_id), '')"


class WebhookRows:
    """The `WebhookStore` in the database."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def put(self, webhook: Webhook) -> None:
        async def work(transaction: Transaction) -> None:
            sql = "SELECT id, delivered FROM webhooks WHERE task_id = $1"
            positions = {row[0]: row[1] for row in await transaction.rows(sql, webhook.task_id)}
            if webhook.id not in positions and len(positions) >= MOST_WEBHOOKS:
                raise too_many()
            delivered = min(webhook.delivered, positions.get(webhook.id, webhook.delivered))
            transaction.put(
                "INSERT INTO webhooks (task_id, id, lane, body, delivered, due_at, attempts)"
                " VALUES ($1, $2, $3, $4, $5, 0, 0) ON CONFLICT (task_id, id) DO UPDATE"
                " SET lane = $3, body = $4, delivered = $5, due_at = 0, attempts = 0, claim = NULL",
                *(webhook.task_id, webhook.id, webhook.lane, webhook.sealed, delivered),
            )

        await self._database.write(work, webhook.task_id)

    async def of(self, task_id: str) -> list[Webhook]:
        return [Webhook(*row) for row in await self._database.rows(f"{_WEBHOOKS} ORDER BY id", task_id)]

    async def delete(self, task_id: str, webhook_id: str) -> None:
        sql = "DELETE FROM webhooks WHERE task_id = $1 AND id = $2"
        await self._database.execute(sql, task_id, webhook_id, lock=task_id)

    async def soonest(self, limit: int, except_lanes: list[str], except_callers: Sequence[str] = ()) -> list[Due]:
        rows = await self._database.rows(
            f"SELECT task_id, id, lane, due_at, {_CALLER} FROM webhooks WHERE due_at IS NOT NULL"
            f" AND NOT (lane = ANY($1)) AND NOT ({_CALLER} = ANY($2)) ORDER BY due_at LIMIT {limit:d}",
            *(except_lanes, list(except_callers)),
        )
        return [Due(*row) for row in rows]

    async def claim(self, due: Due, until: int) -> Webhook | None:
        async def work(transaction: Transaction) -> Webhook | None:
            sql = f"{_WEBHOOKS} AND id = $2 AND due_at <= $3"
            if not (rows := await transaction.rows(sql, due.task_id, due.id, now())):
                return None
            webhook = Webhook(*rows[0])
            transaction.put(
                "UPDATE webhooks SET due_at = $3, claim = $4 WHERE task_id = $1 AND id = $2",
                *(due.task_id, due.id, until, claim := new_id()),
            )
            return replace(webhook, claim=claim)

        return await self._database.write(work, due.task_id)

    async def release(self, webhook: Webhook, not_before: int) -> None:
        async def work(transaction: Transaction) -> None:
            sql = "SELECT 1 FROM tasks WHERE id = $1 AND seq > $2"
            behind = await transaction.rows(sql, webhook.task_id, webhook.delivered)
            transaction.put(
                "UPDATE webhooks SET delivered = $4, attempts = $5, due_at = $6, claim = NULL"
                " WHERE task_id = $1 AND id = $2 AND claim = $3",
                *(webhook.task_id, webhook.id, webhook.claim),
                *(webhook.delivered, webhook.attempts, not_before if behind else None),
            )

        await self._database.write(work, webhook.task_id)
