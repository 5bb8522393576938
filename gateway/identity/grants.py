"""What a person's sign-in gives to a browser or to an OAuth client. Only the hashes of its secrets are stored."""

from __future__ import annotations

import secrets
from collections.abc import Awaitable, Callable
from typing import Literal, Protocol, get_args

from msgspec import Struct
from msgspec.structs import replace

from isthmus.gateway.clock import DAY, HOUR, MINUTE, SECOND, now
from isthmus.gateway.config.settings import Settings
from isthmus.gateway.errors import Unauthenticated
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.identity.recent import Recent
from isthmus.gateway.identity.subjects import is_admin
from isthmus.gateway.identity.tokens import PREFIX, Token, hashed
from isthmus.gateway.signals import Listeners

Use = Literal["cookie", "code", "access", "refresh"]
Ending = Literal["signed_out", "signed_in_again", "by_person", "by_client", "secret_reused"]

ACCESS_PREFIX = f"{PREFIX}access_"
SESSION_LASTS = 12 * HOUR
CODE_LASTS = 2 * MINUTE
ACCESS_LASTS = HOUR
REFRESH_GRACE = 10 * SECOND
"""How long a refresh token still works after its first use, for the windows of a client that share it."""
TOKEN_GRANT_LASTS = 90 * DAY
ISSUER_GRANT_LASTS = 7 * DAY
"""Short, because the gateway learns that a person has left, or changed groups, only when they next sign in."""


class Basis(Struct, frozen=True, omit_defaults=True):
    """What the person signed in with: one of the gateway's tokens, or an issuer."""

    token_id: str | None = None
    expires_at: int | None = None
    issuer: str | None = None


class Consent(Struct, frozen=True):
    """What the person allowed a client, and what the client must show to redeem its code."""

    client_id: str
    client_name: str
    resource: str
    redirect_uri: str
    code_challenge: str


class Grant(Struct, frozen=True):
    """One sign-in, or one consent to a client."""

    id: str
    caller: Caller
    basis: Basis
    consent: Consent | None
    """None for a browser's session."""
    created_at: int
    expires_at: int


class Secret(Struct, frozen=True):
    """The hash of a code, token or cookie that stands for a grant."""

    hash: str
    use: Use
    expires_at: int


class Found(Struct, frozen=True):
    """The grant behind a secret, and whether the secret is still good."""

    grant: Grant
    expires_at: int
    revoked: bool
    """The grant is, or the token that it rests on."""


class Issued(Struct, frozen=True):
    """The tokens that a client is given."""

    access_token: str
    refresh_token: str
    expires_at: int


class GrantStore(Protocol):
    """Where grants and their secrets are stored."""

    async def add(self, grant: Grant, secret: Secret, parent_id: str | None) -> bool:
        """False if the parent has been revoked. It also drops what has expired."""

    async def find(self, hashed: str, use: Use) -> Found | None: ...

    async def get(self, grant_id: str) -> Found | None:
        """As if for a secret that lasts as long as the grant."""

    async def exchange(self, grant: Grant, spent_hash: str, fresh: list[Secret], grace: int) -> bool:
        """False, with nothing stored, if the secret had been spent already, unless within the last `grace`."""

    async def live(self) -> list[Grant]: ...

    async def held_by(self, caller: str) -> list[Grant]:
        """The caller's live grants, less any whose code was never redeemed. Newest first."""

    async def revoke(self, id_or_caller: str) -> list[Grant]:
        """Those that were live until now."""


class Grants:
    """Issues, verifies, refreshes and revokes grants."""

    def __init__(self, store: GrantStore, settings: Callable[[], Settings]) -> None:
        self._store = store
        self._settings = settings
        self._recent: Recent[Found] = Recent()
        self.opened: Listeners[[Grant]] = Listeners()
        self.ended: Listeners[[Grant, Ending]] = Listeners()
        """Told by `end`. Whoever calls `revoke` keeps their own record."""

    async def sign_in_with_token(self, token: Token) -> str:
        """The cookie of a new session."""
        return await self._open(token.caller, Basis(token.id, token.expires_at), None, SESSION_LASTS)

    async def sign_in_with_issuer(self, caller: Caller, issuer: str) -> str:
        return await self._open(caller, Basis(issuer=issuer), None, SESSION_LASTS)

    async def allow(self, session: Grant, consent: Consent) -> str:
        """The code of a new grant, which has the session's rights and may outlive it."""
        lasts = ISSUER_GRANT_LASTS if session.basis.issuer else TOKEN_GRANT_LASTS
        return await self._open(session.caller, session.basis, consent, lasts, session.id)

    async def verify(self, secret: str, use: Literal["cookie", "access"]) -> Grant:
        key = hashed(secret)
        return self._standing(await self._recent.get((key, use), lambda: _known(self._store.find(key, use))))

    async def confirm(self, grant_id: str) -> Grant:
        """Raises `Unauthenticated` once the grant itself has ended."""
        return self._standing(await self._recent.get(grant_id, lambda: _known(self._store.get(grant_id))))

    async def redeem(self, secret: str, use: Literal["code", "refresh"], check: Callable[[Consent], None]) -> Issued:
        """Spends a code or a refresh token, unless `check` raises. Reuse, past any grace, ends its grant."""
        found = await _known(self._store.find(hashed(secret), use))
        assert found.grant.consent
        # First, or anybody who read a spent code in a browser's history could end its grant.
        check(found.grant.consent)
        grant = self._standing(found)
        access, stored_access = _mint("access", min(now() + ACCESS_LASTS, grant.expires_at))
        refresh, stored_refresh = _mint("refresh", grant.expires_at)
        grace = REFRESH_GRACE if use == "refresh" else 0
        if await self._store.exchange(grant, hashed(secret), [stored_access, stored_refresh], grace):
            return Issued(access, refresh, stored_access.expires_at)
        await self.end(found.grant.id, "secret_reused")
        raise Unauthenticated("It has been used before, so everything that came from it is now revoked.")

    async def give_up(self, secret: str, client_id: str) -> None:
        """Ends the grant of an access or refresh token, if it is that client's."""
        found = await self._store.find(hashed(secret), "access" if secret.startswith(ACCESS_PREFIX) else "refresh")
        if found and found.grant.consent and found.grant.consent.client_id == client_id:
            await self.end(found.grant.id, "by_client")

    async def id_of(self, secret: str) -> str | None:
        use = next((each for each in get_args(Use) if secret.startswith(f"{PREFIX}{each}_")), None)
        found = await self._store.find(hashed(secret), use) if use else None
        return found.grant.id if found else None

    async def live(self) -> list[Grant]:
        return await self._store.live()

    async def held_by(self, caller: str) -> list[Grant]:
        return await self._store.held_by(caller)

    async def end(self, grant_id: str, why: Ending) -> None:
        for grant in await self.revoke(grant_id):
            self.ended.tell(grant, why)

    async def revoke(self, id_or_caller: str) -> list[Grant]:
        revoked = await self._store.revoke(id_or_caller)
        self._recent.clear()
        return revoked

    async def _open(
        self, caller: Caller, basis: Basis, consent: Consent | None, lasts: int, parent_id: str | None = None
    ) -> str:
        at = now()
        ends = min(at + lasts, basis.expires_at or at + lasts)
        secret, stored = _mint("code", min(at + CODE_LASTS, ends)) if consent else _mint("cookie", ends)
        grant = Grant(f"grant_{secrets.token_hex(8)}", caller, basis, consent, at, ends)
        if not await self._store.add(grant, stored, parent_id):
            raise Unauthenticated("The session has ended. Sign in again.")
        self.opened.tell(grant)
        return secret

    def _standing(self, found: Found) -> Grant:
        """The grant, with the rights that today's settings give it."""
        grant = found.grant
        if found.revoked or found.expires_at <= now():
            raise Unauthenticated(f"The token is {'revoked' if found.revoked else 'expired'}.")
        if grant.basis.issuer is None:
            return grant
        for issuer in self._settings().auth.issuers:
            if issuer.issuer == grant.basis.issuer and grant.caller.name.startswith(f"{issuer.name}:"):
                return replace(grant, caller=replace(grant.caller, admin=is_admin(grant.caller.groups, issuer)))
        raise Unauthenticated("The token came from an issuer that is no longer in auth.issuers.")


async def _known(finding: Awaitable[Found | None]) -> Found:
    if (found := await finding) is None:
        raise Unauthenticated("The token is not known.")
    return found


def _mint(use: Use, expires_at: int) -> tuple[str, Secret]:
    secret = f"{PREFIX}{use}_{secrets.token_urlsafe(32)}"
    return secret, Secret(hashed(secret), use, expires_at)
