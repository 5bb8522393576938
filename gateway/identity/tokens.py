"""The gateway's own Bearer tokens. Only their hashes are stored."""

from __future__ import annotations

import hashlib
import re
import secrets
from contextlib import suppress
from typing import Protocol

from msgspec import Struct

from isthmus.gateway.clock import MINUTE, now
from isthmus.gateway.errors import Forbidden, Invalid, Unauthenticated, Unavailable
from isthmus.gateway.identity.callers import LOCAL, Caller
from isthmus.gateway.identity.recent import Recent

PREFIX = "isth_"
_NAME = re.compile(r"\w[\w.@+-]{0,63}")


class Token(Struct, frozen=True, omit_defaults=True):
    """What is stored about one token."""

    id: str
    caller: Caller
    created_at: int
    expires_at: int | None = None
    revoked_at: int | None = None
    used_at: int | None = None

    @property
    def status(self) -> str:
        if self.revoked_at is not None:
            return "revoked"
        return "expired" if self.expires_at is not None and self.expires_at <= now() else "active"


class TokenStore(Protocol):
    """Where tokens' hashes are stored."""

    async def add(self, token: Token, hashed: str, *, first: bool) -> bool:
        """With `first`, only if there has never been another."""

    async def by_hash(self, hashed: str) -> Token | None: ...

    async def all(self) -> list[Token]: ...

    async def revoke(self, token_ids: list[str], at: int) -> None: ...

    async def used(self, token_id: str, at: int) -> None: ...


def hashed(secret: str) -> str:
    """A plain hash is enough, since a token is 256 random bits and cannot be guessed."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Tokens:
    """Creates, verifies and revokes tokens."""

    def __init__(self, store: TokenStore) -> None:
        self._store = store
        self._recent: Recent[Token] = Recent()

    async def create(self, caller: Caller, lifetime: int | None = None, *, first: bool = False) -> str | None:
        """The secret, which is never seen again. With `first`, None if any token exists."""
        if caller.name.lower() == LOCAL:
            raise Invalid(f'"{LOCAL}" is reserved for stdio and the command line. Choose another name.')
        for kind, name in [("caller", caller.name), *(("group", group) for group in caller.groups)]:
            # No colon, so that nothing local can pass for an issuer's subject or group.
            if not _NAME.fullmatch(name):
                raise Invalid(f"{name!r} cannot name a {kind}: use up to 64 letters, digits and _ . @ + -")
        if not all(pattern.isprintable() for pattern in caller.agents or ()):
            raise Invalid("An agent's name must be printable text.")
        secret, at = PREFIX + secrets.token_urlsafe(32), now()
        token = Token(f"tok_{secrets.token_hex(6)}", caller, at, None if lifetime is None else at + lifetime)
        return secret if await self._store.add(token, hashed(secret), first=first) else None

    async def all(self) -> list[Token]:
        return await self._store.all()

    async def id_of(self, secret: str) -> str | None:
        token = await self._store.by_hash(hashed(secret))
        return token.id if token else None

    async def revoke(self, id_or_caller: str) -> list[Token]:
        tokens = [token for token in await self.all() if id_or_caller in (token.id, token.caller.name)]
        if not tokens:
            # It may be most of a token.
            shown = f"{PREFIX}..." if PREFIX in id_or_caller else id_or_caller[:100]
            raise Invalid(f'No token or live grant fits "{shown}". See `isthmus token list` and `token grants`.')
        live = [token for token in tokens if token.revoked_at is None]
        await self._store.revoke([token.id for token in live], now())
        self._recent.clear()
        return live

    async def verify(self, secret: str) -> Token:
        token = await self._active(secret)
        if token.caller.as_agent:
            raise Unauthenticated("This is an agent's key, which opens only the model endpoint, under /v1.")
        return token

    async def verify_agent(self, secret: str) -> str:
        """The card whose key it is."""
        if card := (await self._active(secret)).caller.as_agent:
            return card
        raise Forbidden("The model endpoint takes only an agent's key: `isthmus token create NAME --as-agent CARD`.")

    async def _active(self, secret: str) -> Token:
        key = hashed(secret)
        token = await self._recent.get(key, lambda: self._look_up(key))
        if token.status != "active":
            raise Unauthenticated(f"The token is {token.status}.")
        return token

    async def _look_up(self, key: str) -> Token:
        if (token := await self._store.by_hash(key)) is None:
            raise Unauthenticated("The token is not known.")
        if token.status == "active" and now() - (token.used_at or 0) > MINUTE:
            with suppress(Unavailable):
                await self._store.used(token.id, now())
        return token
