"""Sealed values' rows."""

from isthmus.adapters.store.database import Database, Transaction
from isthmus.gateway.clock import now

_WHERE = "WHERE owner = $1 AND name = $2"


class SealedRows:
    """The `SealedStore` in the database."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, owner: str, name: str) -> bytes | None:
        sql = f"SELECT body FROM sealed {_WHERE} AND (expires_at IS NULL OR expires_at > $3)"
        rows = await self._database.rows(sql, owner, name, now())
        return rows[0][0] if rows else None

    async def names(self, owner: str | None, prefix: str) -> list[tuple[str, str]]:
        whose, owners = ("AND owner = $2", [owner]) if owner is not None else ("", [])
        sql = f"SELECT owner, name FROM sealed WHERE name LIKE $1 {whose} ORDER BY owner, name"
        return [(row[0], row[1]) for row in await self._database.scan(sql, f"{prefix}%", *owners)]

    async def put(
        self, owner: str, name: str, body: bytes | None, expires_at: int | None, replacing: bytes | None
    ) -> bool:
        async def work(transaction: Transaction) -> bool:
            if replacing and not await transaction.rows(
                f"SELECT 1 FROM sealed {_WHERE} AND body = $3", owner, name, replacing
            ):
                return False
            transaction.put(f"DELETE FROM sealed {_WHERE}", owner, name)
            if body is not None:
                transaction.put("INSERT INTO sealed VALUES ($1, $2, $3, $4, 0)", owner, name, body, expires_at)
            return True

        return await self._database.write(work, f"sealed/{owner}")

    async def claim(self, owner: str, name: str, body: bytes, until: int) -> bool:
        async def work(transaction: Transaction) -> bool:
            rows = await transaction.rows(f"SELECT claimed_until FROM sealed {_WHERE} AND body = $3", owner, name, body)
            if not rows or rows[0][0] > now():
                return False
            transaction.put(f"UPDATE sealed SET claimed_until = $3 {_WHERE}", owner, name, until)
            return True

        return await self._database.write(work, f"sealed/{owner}")
