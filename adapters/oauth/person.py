"""Who has signed in. A provider may say part of it in each of the ID token, the access token and its endpoints."""

from __future__ import annotations

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.issuers import Document, ask, endpoint
from isthmus.adapters.oauth.issuers import Issuers
from isthmus.adapters.oauth.jwts import Jwt
from isthmus.gateway.config.settings import IssuerSettings
from isthmus.gateway.errors import Unauthenticated
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.identity.subjects import Claims, claim, lists_groups, subject_of


class Person:
    """Gathers the claims of one sign-in, so that it gives the caller that the person's Bearer token would."""

    def __init__(self, issuer: IssuerSettings, id_claims: Claims, access_token: str) -> None:
        """`id_claims` are those of an ID token that has been checked, and `access_token` came with it."""
        self._issuer = issuer
        self._id_claims = id_claims
        self._access_token = access_token
        self._more: list[Claims] = []

    async def caller(self, outbound: Outbound, issuers: Issuers, metadata: Document) -> Caller:
        jwt = Jwt.read(self._access_token)
        if jwt and jwt.claims.get("iss") == self._issuer.issuer and self._is_described_by(jwt.claims):
            await self._read_access_token(issuers, jwt)
        if "userinfo_endpoint" in metadata and not (self._is_known() and self._has(self._issuer.name_claim)):
            await self._read_userinfo(outbound, metadata)
        if self._access_token and not jwt and self._issuer.introspection_url and not self._is_known():
            answer = await issuers.introspect(self._access_token, self._issuer)
            if answer.get("active") is True and self._is_described_by(answer):
                self._more.append(answer)
        return subject_of(self._id_claims, self._issuer, *self._more)

    async def _read_access_token(self, issuers: Issuers, jwt: Jwt) -> None:
        """Its audience is not checked: Keycloak, for one, addresses it to its own account service."""
        try:
            await issuers.check_signature(jwt, self._issuer)
        except Unauthenticated:
            # Some are signed for the provider's eyes only. That matters if the groups would be lost with it.
            if lists_groups(jwt.claims, self._issuer) and not lists_groups(self._id_claims, self._issuer):
                raise
        else:
            self._more.append(jwt.claims)

    async def _read_userinfo(self, outbound: Outbound, metadata: Document) -> None:
        bearer = {"Authorization": f"Bearer {self._access_token}"}
        try:
            answer = await ask(outbound, endpoint(metadata, "userinfo_endpoint"), bearer)
        except HttpError:
            if self._is_known():
                return  # Only the name was wanted.
            raise
        if answer.get("sub") != self._id_claims.get("sub"):
            raise Unauthenticated("The provider described another person than the one who signed in.")
        self._more.append(answer)

    def _is_described_by(self, claims: Claims) -> bool:
        """At Okta, the ID token's `sub` is the access token's `uid`."""
        own = [claim(self._id_claims, name) for name in ("sub", *self._issuer.subject_claim)]
        theirs = [claim(claims, name) for name in ("sub", "uid", *self._issuer.subject_claim)]
        return any(each is not None and each in own for each in theirs)

    def _is_known(self) -> bool:
        """Whether all that decides the person's rights has been found."""
        has_groups = any(lists_groups(source, self._issuer) for source in (self._id_claims, *self._more))
        return has_groups and self._has(self._issuer.subject_claim[0])

    def _has(self, name: str) -> bool:
        return any(claim(source, name) is not None for source in (self._id_claims, *self._more))
