"""Tokens from the issuers in `auth.issuers`."""

from __future__ import annotations

import logging
import re
import sys
import time
from collections.abc import Callable

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.oauth_client import OAuthClient
from isthmus.adapters.oauth.jwts import Jwt
from isthmus.adapters.oauth.keys import Keys
from isthmus.gateway.config.settings import IssuerSettings, Settings
from isthmus.gateway.errors import Unauthenticated, Unavailable
from isthmus.gateway.identity.accounts import Registration
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.identity.recent import Recent
from isthmus.gateway.identity.subjects import Claims, check_claims, has_audience, subject_of
from isthmus.gateway.identity.tokens import PREFIX, hashed

log = logging.getLogger(__name__)

LONGEST_TOKEN = 32 * 1024
INTROSPECTIONS_AT_ONCE = 256
_BEARER = re.compile(r"[A-Za-z0-9._~+/-]+=*")


class Issuers:
    """Verifies outside tokens, by signature or by introspection."""

    def __init__(self, outbound: Outbound, settings: Callable[[], Settings]) -> None:
        self._outbound = outbound
        self._settings = settings
        self._keys: dict[tuple[str, str | None], Keys] = {}
        self._recent: Recent[tuple[Caller, float]] = Recent()
        self._introspections = 0

    async def verify(self, token: str) -> Caller:
        caller, expires = await self._recent.get(hashed(token), lambda: self._look_up(token))
        if expires <= time.time():
            raise Unauthenticated("The token is expired.")
        return caller

    async def check_jwt(self, jwt: Jwt, issuer: IssuerSettings, audience: str) -> None:
        # Claims first, so that a token that could never pass causes no fetch.
        check_claims(jwt.claims, issuer.issuer, audience, time.time())
        await self.check_signature(jwt, issuer)

    async def check_signature(self, jwt: Jwt, issuer: IssuerSettings) -> None:
        place = (issuer.issuer, issuer.jwks_url)
        if place not in self._keys:
            self._keys[place] = Keys(self._outbound, *place)
        await self._keys[place].check_signature(jwt)

    async def _look_up(self, token: str) -> tuple[Caller, float]:
        issuers = self._settings().auth.issuers
        if not issuers or len(token) > LONGEST_TOKEN or not _BEARER.fullmatch(token):
            raise Unauthenticated("The token is not known.")
        if jwt := Jwt.read(token):
            named = [issuer for issuer in issuers if issuer.issuer == jwt.claims.get("iss")]
            if not named:
                raise Unauthenticated("The token's issuer is not in auth.issuers.")
            issuer = next((each for each in named if has_audience(jwt.claims, each.audience)), named[0])
            await self.check_jwt(jwt, issuer, issuer.audience)
            return subject_of(jwt.claims, issuer), jwt.claims["exp"]
        # Anywhere in it, so that one of ours that was pasted with something before it stays here too.
        return await self._ask_around(
            token, [each for each in issuers if each.introspection_url and PREFIX not in token]
        )

    async def _ask_around(self, token: str, issuers: list[IssuerSettings]) -> tuple[Caller, float]:
        failure: Unavailable | None = None
        for issuer in issuers:
            try:
                answer = await self.introspect(token, issuer)
            except Unavailable as error:
                failure = error
                continue
            if answer.get("active") is not True:
                continue
            if str(answer.get("token_type", "bearer")).lower() not in ("bearer", "access_token"):
                raise Unauthenticated("The token is not a Bearer access token.")
            # RFC 7662 makes these optional. The audience is too, but without it any of the issuer's tokens would do.
            claims = {"iss": issuer.issuer, "exp": sys.maxsize, "sub": answer.get("client_id"), **answer}
            check_claims(claims, issuer.issuer, issuer.audience, time.time())
            return subject_of(claims, issuer), claims["exp"]
        raise failure or Unauthenticated("The token is not known.")

    async def introspect(self, token: str, issuer: IssuerSettings) -> Claims:
        if self._introspections >= INTROSPECTIONS_AT_ONCE:
            raise Unavailable(f"{INTROSPECTIONS_AT_ONCE} tokens are already being checked with their issuer.")
        self._introspections += 1
        form = {"token": token, "token_type_hint": "access_token"}
        try:
            url, secret_env = issuer.introspection_url or "", issuer.client_secret_env
            registration = Registration(client_id=issuer.client_id or "", token_url=url, secret_env=secret_env)
            return await OAuthClient(self._outbound, registration).post(url, form)
        except HttpError as error:
            log.warning("A token could not be checked with %s. %s", issuer.issuer, error)
            raise Unavailable("The token cannot be checked with its issuer now.") from None
        finally:
            self._introspections -= 1
