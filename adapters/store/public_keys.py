"""The rows of the gateway's public keys."""

import msgspec

from isthmus.adapters.store.database import Database
from isthmus.gateway.identity.signing import PublicKey


class PublicKeyRows:
    """The `PublicKeyStore` in the database."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def all(self) -> list[PublicKey]:
        rows = await self._database.rows("SELECT generation, body FROM public_keys ORDER BY generation DESC, id")
        return [PublicKey(generation, msgspec.json.decode(body)) for generation, body in rows]

    async def add(self, key: PublicKey) -> None:
        sql = "INSERT INTO public_keys VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
        await self._database.execute(sql, key.jwk["kid"], key.generation, msgspec.json.encode(key.jwk), lock="keys")
