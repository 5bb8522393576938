"""An issuer's signing keys, kept through its outages and fetched again when it rotates them."""

from __future__ import annotations

import logging
import time
from collections import deque
from typing import TYPE_CHECKING

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.issuers import ask, discover, endpoint
from isthmus.adapters.oauth.jwts import Jwt, public_keys
from isthmus.gateway.background import Shared
from isthmus.gateway.errors import Unauthenticated

if TYPE_CHECKING:
    from joserfc.jwk import Key

log = logging.getLogger(__name__)

FRESH_FOR = 300.0
"""Seconds after which keys that are in use are fetched again, so that a withdrawn one stops working."""
FETCHES, PER_SECONDS = 3, 15.0


class Keys:
    """One issuer's key set."""

    def __init__(self, outbound: Outbound, issuer: str, jwks_url: str | None) -> None:
        self._outbound = outbound
        self._issuer = issuer
        self._jwks_url = jwks_url
        self._keys: list[Key] = []
        self._stale_at = 0.0
        self._reachable = True
        self._attempts: deque[float] = deque(maxlen=FETCHES)
        self._fetches: Shared[None] = Shared()

    async def check_signature(self, jwt: Jwt) -> None:
        jwt.check_header()
        if self._signed(jwt):
            if time.monotonic() >= self._stale_at and self._may_fetch():
                self._fetches.start(None, self._fetch)
            return
        if self._may_fetch():
            await self._fetches.run(None, self._fetch)
            if self._signed(jwt):
                return
        away = "" if self._reachable else " Its keys cannot be fetched now."
        raise Unauthenticated(f"The token is not signed with a known key of its issuer.{away}")

    def _signed(self, jwt: Jwt) -> bool:
        return any(jwt.may_be_from(key) and jwt.is_signed_by(key) for key in self._keys)

    def _may_fetch(self) -> bool:
        rested = len(self._attempts) < FETCHES or time.monotonic() - self._attempts[0] >= PER_SECONDS
        return rested or bool(self._fetches.running)

    async def _fetch(self) -> None:
        self._attempts.append(time.monotonic())
        try:
            url = self._jwks_url or endpoint(await discover(self._outbound, self._issuer), "jwks_uri")
            if not (keys := public_keys(await ask(self._outbound, url))):
                raise HttpError("It lists no signing key.")
        except HttpError as error:
            self._reachable = False
            log.warning("The keys of %s could not be fetched. %s", self._issuer, error)
        else:
            self._keys, self._stale_at, self._reachable = keys, time.monotonic() + FRESH_FOR, True
