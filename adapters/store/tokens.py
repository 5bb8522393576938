"""Tokens' rows."""

import msgspec

from isthmus.adapters.store.database import Database, Row, Transaction
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.identity.tokens import Token

_SELECT = "SELECT id, caller, created_at, expires_at, revoked_at, used_at FROM tokens"


def _token(row: Row) -> Token:
    token_id, caller, *times = row
    return Token(token_id, msgspec.json.decode(caller, type=Caller), *times)


class TokenRows:
    """The `TokenStore` in the database."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, token: Token, hashed: str, *, first: bool) -> bool:
        async def work(transaction: Transaction) -> bool:
            if first and await transaction.rows("SELECT 1 FROM tokens LIMIT 1"):
                return False
            transaction.put(
                "INSERT INTO tokens (id, hash, caller, created_at, expires_at) VALUES ($1, $2, $3, $4, $5)",
                *(token.id, hashed, msgspec.json.encode(token.caller), token.created_at, token.expires_at),
            )
            return True

        return await self._database.write(work, "tokens")

    async def by_hash(self, hashed: str) -> Token | None:
        return next(map(_token, await self._database.rows(f"{_SELECT} WHERE hash = $1", hashed)), None)

    async def all(self) -> list[Token]:
        return [_token(row) for row in await self._database.rows(f"{_SELECT} ORDER BY created_at, id")]

    async def revoke(self, token_ids: list[str], at: int) -> None:
        await self._database.execute(
            "UPDATE tokens SET revoked_at = $2 WHERE id = ANY($1)", token_ids, at, lock="tokens"
        )

    async def used(self, token_id: str, at: int) -> None:
        await self._database.execute("UPDATE tokens SET used_at = $2 WHERE id = $1", token_id, at, lock="tokens")
