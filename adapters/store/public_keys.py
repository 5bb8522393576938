"""The rows of the gateway's public keys."""

import msgspec

from isthmus.adapters.store.database import Database
from isthmus.gateway.identity.signing import PublicKey


class PublicKeyRows:
    """The `PublicKeyStore` in the database."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def all(self) -> list[PublicKey]:
        rows = await self._database.rows(
            "SELECT generation, body, created_at, withdrawn_at FROM public_keys"
            " ORDER BY generation DESC, coalesce(created_at, 0) DESC, id"
        )
        return [PublicKey(generation, msgspec.json.decode(body), *times) for generation, body, *times in rows]

    async def add(self, key: PublicKey) -> None:
        sql = "INSERT INTO public_keys VALUES ($1, $2, $3, $4, NULL) ON CONFLICT DO NOTHING"
        body = msgspec.json.encode(key.jwk)
        await self._database.execute(sql, key.id, key.generation, body, key.created_at, lock="keys")

    async def withdraw(self, key_id: str, at: int) -> None:
        sql = "UPDATE public_keys SET withdrawn_at = $2 WHERE id = $1 AND withdrawn_at IS NULL"
        await self._database.execute(sql, key_id, at, lock="keys")
