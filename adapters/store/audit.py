"""The audit trail's rows: appending, sealing, pruning and reading them."""

from __future__ import annotations

from collections.abc import AsyncIterator

import msgspec

from isthmus.adapters.store.database import Bulk, Database, Row, Transaction
from isthmus.gateway.audit.chain import START, Broken, Link, Sealed, Verifier
from isthmus.gateway.audit.records import Record
from isthmus.gateway.clock import FOR_EVER

BATCH = 500
_LOCK = "audit"
_ENDS = "SELECT name, position, hash FROM audit_ends"
_FORGOTTEN = b'{"kind":"forgotten"'
_APPEND = Bulk.insert("audit (at, body)", "bigint bytea")
_SEAL = Bulk.of(
    "UPDATE audit SET position = $2, hash = $3 WHERE id = $1",
    "UPDATE audit SET position = ($2::bigint[])[array_position($1::bigint[], id)],"
    " hash = ($3::text[])[array_position($1::bigint[], id)] WHERE id = ANY($1::bigint[])",
)


def put_records(transaction: Transaction, records: list[Record]) -> None:
    for record in records:
        transaction.put(_APPEND, record.at, msgspec.json.encode(record))


async def sealed_after(transaction: Transaction, position: int) -> list[Sealed]:
    """A batch of the records that follow `position`."""
    rows = await transaction.rows(
        f"SELECT position, hash, at, body FROM audit WHERE position > $1 ORDER BY position LIMIT {BATCH}", position
    )
    return [Sealed(Link(position, hashed), at, _bytes(body)) for position, hashed, at, body in rows]


def _ends(rows: list[Row]) -> tuple[Link, Link]:
    ends = {name: Link(position, hashed) for name, position, hashed in rows}
    return ends.get("tail", START), ends.get("head", START)


def _put_end(transaction: Transaction, name: str, link: Link) -> None:
    transaction.put(
        "INSERT INTO audit_ends VALUES ($1, $2, $3)"
        " ON CONFLICT (name) DO UPDATE SET position = excluded.position, hash = excluded.hash",
        *(name, link.position, link.hash),
    )


def _bytes(body: bytes | str) -> bytes:
    """SQLite lets whoever edits a row leave text in it."""
    return body if isinstance(body, bytes) else str(body).encode()


class AuditRows:
    """The `Trail` in the database."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def append(self, records: list[Record]) -> None:
        async def work(transaction: Transaction) -> None:
            put_records(transaction, records)

        await self._database.write(work)

    async def seal(self) -> None:
        """Chains every record that is not yet, a batch at a time."""

        async def work(transaction: Transaction) -> bool:
            _, head = _ends(await transaction.rows(_ENDS))
            rows = await transaction.rows(
                f"SELECT id, body FROM audit WHERE position IS NULL ORDER BY id LIMIT {BATCH}"
            )
            for row_id, body in rows:
                head = head.then(_bytes(body))
                transaction.put(_SEAL, row_id, head.position, head.hash)
            _put_end(transaction, "head", head)
            return len(rows) == BATCH

        more = bool(await self._database.rows("SELECT id FROM audit WHERE position IS NULL ORDER BY id LIMIT 1"))
        while more:
            more = await self._database.write(work, _LOCK)

    async def prune(self, before: int) -> bool:
        """Drops a batch of the oldest records, and says so in the chain. False once none is old enough."""

        async def work(transaction: Transaction) -> bool:
            tail, head = _ends(await transaction.rows(_ENDS))
            through = tail
            for position, hashed, at, body in await transaction.rows(
                f"SELECT position, hash, at, body FROM audit WHERE position > $1 ORDER BY position LIMIT {BATCH}",
                tail.position,
            ):
                # Pruning stops at a record that has been tampered with, or it would destroy the evidence.
                if at >= before or through.then(_bytes(body)) != Link(position, hashed) or not _dated(body, at):
                    break
                through = Link(position, hashed)
            if through == tail:
                return False
            record = Record("pruned", detail={"position": through.position, "hash": through.hash})
            head = head.then(body := msgspec.json.encode(record))
            transaction.put("DELETE FROM audit WHERE position <= $1", through.position)
            transaction.put(
                "INSERT INTO audit (at, body, position, hash) VALUES ($1, $2, $3, $4)",
                *(record.at, body, head.position, head.hash),
            )
            _put_end(transaction, "tail", through)
            _put_end(transaction, "head", head)
            return True

        oldest = await self._database.rows("SELECT at FROM audit WHERE position IS NOT NULL ORDER BY position LIMIT 1")
        return bool(oldest) and oldest[0][0] < before and await self._database.write(work, _LOCK)

    async def sealed(self) -> AsyncIterator[Sealed]:
        after = (-FOR_EVER, 0)
        while rows := await self._database.scan(
            "SELECT position, id, hash, at, body FROM audit WHERE position >= $1 AND (position, id) > ($1, $2)"
            f" ORDER BY position, id LIMIT {BATCH * 4}",
            *after,
        ):
            for position, _, hashed, at, body in rows:
                yield Sealed(Link(position, hashed), at, _bytes(body))
            after = (rows[-1][0], rows[-1][1])

    async def verify(self, lodged: Link | None = None) -> Verifier:
        """Raises `Broken`."""
        while True:
            tail, head = _ends(await self._database.rows(_ENDS))
            try:
                verifier = Verifier(tail, head, lodged)
                async for sealed in self.sealed():
                    if sealed.link.position > head.position:
                        # Either it was sealed since this began, or somebody has moved the head back.
                        if _ends(await self._database.rows(_ENDS))[1] == head:
                            raise Broken(f"Record {sealed.link.position} lies beyond the chain's recorded end.")
                        break
                    verifier.feed(sealed)
                verifier.finish()
            except Broken:
                if not await self._pruned_or_erased_since(tail, head):
                    raise
            else:
                return verifier

    async def _pruned_or_erased_since(self, tail: Link, head: Link) -> bool:
        """Either changes records under a reader, which has to begin again."""
        await self.seal()
        new_tail, new_head = _ends(await self._database.rows(_ENDS))
        sql = f"SELECT 1 FROM audit WHERE position > $1 AND position <= $2 AND substr(body, 1, {len(_FORGOTTEN)}) = $3"
        return new_tail != tail or bool(await self._database.scan(sql, head.position, new_head.position, _FORGOTTEN))


def _dated(body: bytes, at: int) -> bool:
    return msgspec.json.decode(body, type=Record).at == at
