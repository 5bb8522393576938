"""The rows of grants, their secrets, and registered clients."""

import msgspec

from isthmus.adapters.store.database import Database, Transaction
from isthmus.gateway.clock import now
from isthmus.gateway.identity.clients import IDLE_LASTS, UNUSED_HOLDS, UNUSED_LASTS, Client
from isthmus.gateway.identity.grants import Found, Grant, Secret, Use

# Grants rest on tokens and keep their clients registered, so all three change under one lock.
_LOCK = "tokens"
_GRANTS = "grants g LEFT JOIN tokens t ON t.id = g.token_id"
_LIVE = f"SELECT g.body FROM {_GRANTS} WHERE g.expires_at > $1 AND g.revoked_at IS NULL AND t.revoked_at IS NULL"
_grant = msgspec.json.Decoder(Grant).decode


def _keep(transaction: Transaction, grant: Grant, secrets: list[Secret]) -> None:
    transaction.put("DELETE FROM grant_secrets WHERE expires_at <= $1", now())
    transaction.put("DELETE FROM grants WHERE expires_at <= $1", now())
    for secret in secrets:
        transaction.put(
            "INSERT INTO grant_secrets (hash, grant_id, purpose, expires_at) VALUES ($1, $2, $3, $4)",
            *(secret.hash, grant.id, secret.use, secret.expires_at),
        )


class GrantRows:
    """The `GrantStore` in the database."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, grant: Grant, secret: Secret, parent_id: str | None) -> bool:
        async def work(transaction: Transaction) -> bool:
            if parent_id and not await transaction.rows(f"{_LIVE} AND g.id = $2", now(), parent_id):
                return False
            transaction.put(
                "INSERT INTO grants (id, caller, token_id, body, expires_at) VALUES ($1, $2, $3, $4, $5)",
                *(grant.id, grant.caller.name, grant.basis.token_id, msgspec.json.encode(grant), grant.expires_at),
            )
            _keep(transaction, grant, [secret])
            if grant.consent:
                transaction.put(
                    "UPDATE oauth_clients SET expires_at = $2 WHERE id = $1 AND expires_at < $2",
                    *(grant.consent.client_id, grant.expires_at + IDLE_LASTS),
                )
            return True

        return await self._database.write(work, _LOCK)

    async def find(self, hashed: str, use: Use) -> Found | None:
        rows = await self._database.rows(
            "SELECT g.body, s.expires_at, coalesce(g.revoked_at, t.revoked_at) FROM grant_secrets s "
            "JOIN grants g ON g.id = s.grant_id LEFT JOIN tokens t ON t.id = g.token_id "
            "WHERE s.hash = $1 AND s.purpose = $2",
            *(hashed, use),
        )
        return next((Found(_grant(body), ends, bool(revoked)) for body, ends, revoked in rows), None)

    async def get(self, grant_id: str) -> Found | None:
        rows = await self._database.rows(
            f"SELECT g.body, g.expires_at, coalesce(g.revoked_at, t.revoked_at) FROM {_GRANTS} WHERE g.id = $1",
            grant_id,
        )
        return next((Found(_grant(body), ends, bool(revoked)) for body, ends, revoked in rows), None)

    async def exchange(self, grant: Grant, spent_hash: str, fresh: list[Secret], grace: int) -> bool:
        async def work(transaction: Transaction) -> bool:
            # `spent` is the time of the first use, or 0. The 1 that older rows hold reads as long ago.
            rows = await transaction.rows("SELECT spent FROM grant_secrets WHERE hash = $1", spent_hash)
            if not rows:
                return False
            spent_at = rows[0][0]
            if spent_at and not (grace and now() < spent_at + grace):
                return False
            transaction.put(
                "UPDATE grant_secrets SET spent = $2, expires_at = $3 WHERE hash = $1",
                *(spent_hash, spent_at or now(), grant.expires_at),
            )
            transaction.put("UPDATE tokens SET used_at = $2 WHERE id = $1", grant.basis.token_id, now())
            _keep(transaction, grant, fresh)
            return True

        return await self._database.write(work, _LOCK)

    async def live(self) -> list[Grant]:
        grants = [_grant(body) for (body,) in await self._database.scan(_LIVE, now())]
        return sorted(grants, key=lambda grant: grant.created_at)

    async def held_by(self, caller: str) -> list[Grant]:
        redeemed = "g.id IN (SELECT grant_id FROM grant_secrets WHERE purpose <> 'code')"
        rows = await self._database.scan(f"{_LIVE} AND g.caller = $2 AND {redeemed}", now(), caller)
        return sorted((_grant(body) for (body,) in rows), key=lambda grant: -grant.created_at)

    async def revoke(self, id_or_caller: str) -> list[Grant]:
        async def work(transaction: Transaction) -> list[Grant]:
            rows = await transaction.rows(f"{_LIVE} AND (g.id = $2 OR g.caller = $2)", now(), id_or_caller)
            grants = [_grant(body) for (body,) in rows]
            transaction.put("UPDATE grants SET revoked_at = $2 WHERE id = ANY($1)", [each.id for each in grants], now())
            return grants

        return await self._database.write(work, _LOCK)


class ClientRows:
    """The `ClientStore` in the database."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, client: Client, most: int) -> bool:
        async def work(transaction: Transaction) -> bool:
            [(count,)] = await transaction.rows("SELECT count(*) FROM oauth_clients WHERE expires_at > $1", now())
            if count >= most:
                oldest = await transaction.rows(
                    "SELECT id FROM oauth_clients WHERE expires_at > $1 AND expires_at <= $2 "
                    "ORDER BY expires_at LIMIT 1",
                    *(now(), now() + UNUSED_LASTS - UNUSED_HOLDS),
                )
                if not oldest:
                    return False
                transaction.put("DELETE FROM oauth_clients WHERE id = $1", oldest[0][0])
            transaction.put("DELETE FROM oauth_clients WHERE expires_at <= $1", now())
            transaction.put(
                "INSERT INTO oauth_clients (id, body, expires_at) VALUES ($1, $2, $3)",
                *(client.id, msgspec.json.encode(client), now() + UNUSED_LASTS),
            )
            return True

        return await self._database.write(work, _LOCK)

    async def get(self, client_id: str) -> Client | None:
        rows = await self._database.rows(
            "SELECT body FROM oauth_clients WHERE id = $1 AND expires_at > $2", client_id, now()
        )
        return next((msgspec.json.decode(body, type=Client) for (body,) in rows), None)
