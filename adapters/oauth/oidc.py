"""Signing a person in through an OpenID Connect provider: the code flow, with PKCE and a nonce."""

from __future__ import annotations

import secrets
from collections.abc import Awaitable, Callable

import msgspec

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.issuers import Document, discover, endpoint
from isthmus.adapters.http.oauth_client import OAuthClient
from isthmus.adapters.oauth.forms import Form, same
from isthmus.adapters.oauth.issuers import Issuers
from isthmus.adapters.oauth.jwts import Jwt
from isthmus.adapters.oauth.person import Person
from isthmus.gateway.clock import MINUTE, now
from isthmus.gateway.config.settings import IssuerSettings
from isthmus.gateway.errors import Unauthenticated
from isthmus.gateway.identity.accounts import Registration
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.identity.recent import Recent

ATTEMPT_LASTS = 15 * MINUTE


def _random() -> str:
    return secrets.token_urlsafe(32)


class Attempt(msgspec.Struct, frozen=True, array_like=True):
    """What the browser keeps, sealed, while the person is at the provider."""

    issuer_name: str
    next_path: str
    state: str = msgspec.field(default_factory=_random)
    nonce: str = msgspec.field(default_factory=_random)
    verifier: str = msgspec.field(default_factory=_random)
    started_at: int = msgspec.field(default_factory=now)


class Providers:
    """Both steps raise `HttpError` if the provider fails."""

    def __init__(self, outbound: Outbound, issuers: Issuers, note_token: Callable[[str, str], Awaitable[None]]) -> None:
        """`note_token` is given the name and the access token of each person who signs in."""
        self._note_token = note_token
        self._outbound = outbound
        self._issuers = issuers
        self._recent: Recent[Document] = Recent()

    async def start(self, issuer: IssuerSettings, attempt: Attempt, redirect_uri: str) -> str:
        """Where to send the browser."""
        metadata = await self._metadata(issuer)
        offered = metadata.get("scopes_supported")
        wanted = ["profile", issuer.groups_claim]
        if "email" in (*issuer.subject_claim, issuer.name_claim):
            wanted.append("email")
        extra = [each for each in wanted if isinstance(offered, list) and each in offered]
        return await self._client(issuer, metadata).authorization_url(
            endpoint(metadata, "authorization_endpoint"),
            verifier=attempt.verifier,
            redirect_uri=redirect_uri,
            scope=" ".join(["openid", *extra]),
            state=attempt.state,
            nonce=attempt.nonce,
        )

    async def finish(self, issuer: IssuerSettings, attempt: Attempt, redirect_uri: str, answer: Form) -> Caller:
        metadata, client_id = await self._metadata(issuer), issuer.client_id or ""
        # RFC 9207: with several providers, one must not be able to pass off another's answer as its own.
        unstated = None if metadata.get("authorization_response_iss_parameter_supported") else issuer.issuer
        if answer.get("iss", unstated) != issuer.issuer:
            raise Unauthenticated("The answer came from another provider.")
        if "code" not in answer:
            raise Unauthenticated(f"{issuer.name} did not sign you in.")
        tokens = await self._client(issuer, metadata).grant(
            "authorization_code", code=answer["code"], redirect_uri=redirect_uri, code_verifier=attempt.verifier
        )
        if (jwt := Jwt.read(str(tokens.get("id_token")))) is None:
            raise Unauthenticated(f"{issuer.name} sent no ID token.")
        await self._issuers.check_jwt(jwt, issuer, client_id)
        claims = jwt.claims
        if not same(attempt.nonce, str(claims.get("nonce"))) or claims.get("azp", client_id) != client_id:
            raise Unauthenticated("The ID token belongs to another sign-in.")
        access_token = str(tokens.get("access_token") or "")
        caller = await Person(issuer, claims, access_token).caller(self._outbound, self._issuers, metadata)
        if access_token:
            await self._note_token(caller.name, access_token)
        return caller

    def _client(self, issuer: IssuerSettings, metadata: Document) -> OAuthClient:
        token_url, secret_env = endpoint(metadata, "token_endpoint"), issuer.client_secret_env
        return OAuthClient(
            self._outbound, Registration(client_id=issuer.client_id or "", token_url=token_url, secret_env=secret_env)
        )

    async def _metadata(self, issuer: IssuerSettings) -> Document:
        return await self._recent.get(issuer.issuer, lambda: discover(self._outbound, issuer.issuer))
