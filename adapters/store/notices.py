"""The rows of notifications: each target's position in the audit trail, and what waits to be sent to it."""

from __future__ import annotations

from collections.abc import Collection

import msgspec

from isthmus.adapters.store.audit import AuditRows, sealed_after
from isthmus.adapters.store.database import Database, Transaction
from isthmus.gateway.clock import MINUTE, now
from isthmus.gateway.storage.notices import Notice, Queued, Sift

GRACE = 10 * MINUTE
"""How long a target may be out of the settings and lose nothing. Replicas disagree while a change is rolled out."""
_LOCK = "notify"
_RETIRED = "SELECT name, retired_at FROM notify_targets"
_BEHIND = (
    "SELECT 1 FROM notify_targets, audit_ends"
    " WHERE notify_targets.name = $1 AND audit_ends.name = 'head' AND notify_targets.position < audit_ends.position"
)
_CLAIMABLE = (
    "SELECT 1 FROM notify_targets WHERE name = $1 AND (free_at <= $2 OR claim = $3)"
    " AND EXISTS (SELECT 1 FROM notices WHERE target = $1 AND due_at <= $2)"
)
_notice = msgspec.json.Decoder(Notice).decode


def _forget(transaction: Transaction, target: str) -> None:
    transaction.put("DELETE FROM notices WHERE target = $1", target)
    transaction.put("DELETE FROM notify_targets WHERE name = $1", target)


class NoticeRows:
    """The `Outbox` in the database."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._trail = AuditRows(database)

    async def enrol(self, targets: Collection[str], since: int) -> None:
        async def work(transaction: Transaction) -> None:
            retired = dict(await transaction.rows(_RETIRED))
            last = await transaction.rows(
                "SELECT position FROM audit WHERE position IS NOT NULL AND at < $1 ORDER BY position DESC LIMIT 1",
                since,
            )
            for target in targets:
                if target in retired and now() - (retired[target] or now()) < GRACE:
                    transaction.put("UPDATE notify_targets SET retired_at = NULL WHERE name = $1", target)
                    continue
                _forget(transaction, target)
                transaction.put(
                    "INSERT INTO notify_targets (name, position, memory, free_at) VALUES ($1, $2, $3, 0)",
                    *(target, last[0][0] if last else 0, b"{}"),
                )

        active = {name for name, retired_at in await self._database.rows(_RETIRED) if retired_at is None}
        if not active.issuperset(targets):
            await self._trail.seal()
            await self._database.write(work, _LOCK)

    async def retire_all_but(self, targets: Collection[str]) -> None:
        async def work(transaction: Transaction) -> None:
            for name, retired_at in await transaction.rows(_RETIRED):
                if name in targets:
                    continue
                if retired_at is None:
                    transaction.put("UPDATE notify_targets SET retired_at = $2 WHERE name = $1", name, now())
                elif now() - retired_at >= GRACE:
                    _forget(transaction, name)

        if any(name not in targets for name, _ in await self._database.rows(_RETIRED)):
            await self._database.write(work, _LOCK)

    async def collect(self, target: str, sift: Sift) -> None:
        async def work(transaction: Transaction) -> bool:
            rows = await transaction.rows("SELECT position, memory FROM notify_targets WHERE name = $1", target)
            records = await sealed_after(transaction, rows[0][0]) if rows else []
            if not records:
                return False
            notices, memory = sift(records, rows[0][1])
            last = await transaction.rows("SELECT coalesce(max(turn), 0) FROM notices WHERE target = $1", target)
            for turn, notice in enumerate(notices, last[0][0] + 1):
                transaction.put(
                    "INSERT INTO notices VALUES ($1, $2, $3, $4, $5, 0, 0) ON CONFLICT DO NOTHING",
                    *(target, notice.id, turn, msgspec.json.encode(notice), now()),
                )
            transaction.put(
                "UPDATE notify_targets SET position = $2 WHERE name = $1", target, records[-1].link.position
            )
            if memory != rows[0][1]:
                transaction.put("UPDATE notify_targets SET memory = $2 WHERE name = $1", target, memory)
            return True

        # Only a sealed record has a place in an order that no transaction still under way can change.
        await self._trail.seal()
        more = True
        while more and await self._database.rows(_BEHIND, target):
            more = await self._database.write(work, _LOCK)

    async def claim(self, target: str, owner: str, until: int) -> bool:
        async def work(transaction: Transaction) -> bool:
            if not await transaction.rows(_CLAIMABLE, target, now(), owner):
                return False
            transaction.put("UPDATE notify_targets SET claim = $2, free_at = $3 WHERE name = $1", target, owner, until)
            return True

        likely = await self._database.rows(_CLAIMABLE, target, now(), owner)
        return bool(likely) and await self._database.write(work, _LOCK)

    async def renew(self, target: str, owner: str, until: int) -> None:
        sql = "UPDATE notify_targets SET free_at = $3 WHERE name = $1 AND claim = $2"
        await self._database.execute(sql, target, owner, until, lock=_LOCK)

    async def release(self, target: str, owner: str, rest_until: int) -> None:
        sql = "UPDATE notify_targets SET claim = NULL, free_at = $3 WHERE name = $1 AND claim = $2"
        await self._database.execute(sql, target, owner, rest_until, lock=_LOCK)

    async def next_due(self, target: str, owner: str) -> Queued | None:
        rows = await self._database.rows(
            "SELECT body, attempts FROM notices WHERE target = $1 AND due_at <= $2"
            " AND EXISTS (SELECT 1 FROM notify_targets WHERE name = $1 AND claim = $3) ORDER BY turn LIMIT 1",
            *(target, now(), owner),
        )
        return Queued(_notice(rows[0][0]), rows[0][1]) if rows else None

    async def remove(self, target: str, notice_id: str) -> None:
        await self._database.execute("DELETE FROM notices WHERE target = $1 AND id = $2", target, notice_id, lock=_LOCK)

    async def postpone(self, target: str, notice_id: str, until: int) -> None:
        sql = "UPDATE notices SET due_at = $3, attempts = attempts + 1 WHERE target = $1 AND id = $2"
        await self._database.execute(sql, target, notice_id, until, lock=_LOCK)

    async def drop(self, target: str, queued_before: int) -> int:
        which = "FROM notices WHERE target = $1 AND queued_at < $2"
        count = int((await self._database.scan(f"SELECT count(*) {which}", target, queued_before))[0][0])
        if count:
            await self._database.execute(f"DELETE {which}", target, queued_before, lock=_LOCK)
        return count

    async def gone(self, target: str) -> str | None:
        rows = await self._database.rows("SELECT gone FROM notify_targets WHERE name = $1", target)
        return rows[0][0] if rows else None

    async def set_gone(self, target: str, address: str | None) -> None:
        await self._database.execute("UPDATE notify_targets SET gone = $2 WHERE name = $1", target, address, lock=_LOCK)
