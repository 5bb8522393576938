"""Exchanging a caller's token from an identity provider for one that a remote takes (RFC 8693)."""

from __future__ import annotations

from collections.abc import Sequence
from urllib.parse import urlsplit

from msgspec import Struct

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.credentials import UNSTATED_LIFETIME, named_registration
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.issuers import Declined
from isthmus.adapters.http.oauth_client import OAuthClient
from isthmus.adapters.oauth.jwts import Jwt
from isthmus.gateway.agents.credential import CardWithCredential, OAuth
from isthmus.gateway.clock import HOUR, MINUTE, SECOND, now
from isthmus.gateway.config.settings import IssuerSettings
from isthmus.gateway.errors import NotConnected
from isthmus.gateway.identity.accounts import Account, UpstreamToken
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.identity.sealed import SealedStore, SealedValues
from isthmus.gateway.identity.vault import Vault

_EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"
_ASSERTION = "urn:ietf:params:oauth:grant-type:jwt-bearer"
_ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token"


class _Subject(Struct, frozen=True):
    """A caller's own token."""

    token: str
    expires_at: int


class TokenExchange:
    """Keeps each caller's latest token until it expires, since a task may need it later and in another process."""

    def __init__(self, outbound: Outbound, store: SealedStore, vault: Vault) -> None:
        self._outbound = outbound
        self._stored = SealedValues(store, vault, "subject", _Subject)
        self._latest: dict[str, _Subject] = {}
        self._stored_until: dict[str, int] = {}

    async def note(self, caller: str, token: str) -> bool:
        """Takes a token that has been verified. True if it lasts longer than the one that was stored."""
        if (latest := self._latest.get(caller)) is None or latest.token != token or latest.expires_at <= now():
            latest = self._latest[caller] = _Subject(token, _expiry(token))
        stored_until = self._stored_until.get(caller, 0)
        if now() < stored_until and latest.expires_at < stored_until + MINUTE:
            return False
        await self._stored.put(caller, "", latest, expires_at=latest.expires_at)
        self._stored_until[caller] = latest.expires_at
        return True

    async def subject_token(self, caller: str) -> str | None:
        known = [each for each in (self._latest.get(caller), await self._stored.get(caller, "")) if each]
        return next((each.token for each in known if now() < each.expires_at), None)

    async def account(self, card: CardWithCredential, oauth: OAuth, subject: str) -> Account:
        """Raises `HttpError`."""
        registration = await named_registration(self._outbound, card, oauth)
        token = await _exchanged(OAuthClient(self._outbound, registration, card.ca_path), oauth, subject)
        if token.access == subject:
            raise HttpError("The issuer gave back the caller's own token, which is never passed on.")
        return Account(
            id="exchanged",
            exchanged=True,
            audience=card.audience,
            token=token,
            registration=registration,
            scope=oauth.scope,
            connected_at=now(),
        )


def check_issuer(card: CardWithCredential, oauth: OAuth, caller: Caller, issuers: Sequence[IssuerSettings]) -> None:
    """A server that was given another issuer's token could use it at the gateway. Raises `NotConnected`."""
    own = next((issuer for issuer in issuers if caller.name.startswith(f"{issuer.name}:")), None)
    why = f'"{card.name}" exchanges a token from an identity provider'
    if own is None:
        raise NotConnected(card.name, f"{why}, and {caller.name} did not sign in through one.")
    if oauth.callers_from:
        meant = own.name in oauth.callers_from
    else:
        meant = (
            len(issuers) == 1 or urlsplit(own.issuer).netloc == urlsplit(oauth.issuer or oauth.token_url or "").netloc
        )
    if not meant:
        advice = f'To allow that, list it under "oauth.callers_from" in {card.file}.'
        raise NotConnected(card.name, f'{why}, and does not send those of "{own.name}" to its issuer. {advice}')


async def _exchanged(client: OAuthClient, oauth: OAuth, subject: str) -> UpstreamToken:
    try:
        return await client.token(
            _EXCHANGE,
            UNSTATED_LIFETIME,
            subject_token=subject,
            subject_token_type=_ACCESS_TOKEN,
            requested_token_type=_ACCESS_TOKEN,
            scope=oauth.scope,
            resource=oauth.resource,
            audience=oauth.audience,
        )
    except Declined as declined:
        if declined.code != "unsupported_grant_type":
            raise
    # Entra ID has the same thing under another name.
    return await client.token(
        _ASSERTION, UNSTATED_LIFETIME, assertion=subject, scope=oauth.scope, requested_token_use="on_behalf_of"
    )


def _expiry(token: str) -> int:
    jwt = Jwt.read(token)
    stated = jwt.claims.get("exp") if jwt else None
    return int(min(stated * SECOND, now() + 24 * HOUR)) if isinstance(stated, int | float) else now() + HOUR
