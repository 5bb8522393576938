"""The credential that a card presents to its remote. It is always the card's own, never the caller's."""

from __future__ import annotations

import math
import os
import re
import time
from dataclasses import dataclass

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.issuers import ask_as_client, discover, endpoint
from isthmus.gateway.agents.credential import CardWithCredential, OAuth
from isthmus.gateway.background import Shared
from isthmus.gateway.errors import Stopped

UNSTATED_LIFETIME = 300.0
RENEW_AHEAD = 60.0
"""Seconds before its end at which a token is renewed, or half its life if that is less."""
RETRY_AFTER = 5.0
_SENDABLE = re.compile(r"[\x21-\x7e]+")


@dataclass
class _Held:
    """A token from an OAuth server, and when to renew it."""

    token: str
    renew_at: float
    expires_at: float


class Credentials:
    """Gets and renews the Bearer tokens for remotes."""

    def __init__(self, outbound: Outbound) -> None:
        self._outbound = outbound
        self._held: dict[OAuth, _Held] = {}
        self._renewals: Shared[_Held] = Shared()

    def missing(self, card: CardWithCredential) -> str | None:
        variable = card.oauth.client_secret_env if card.oauth else card.token_env
        if variable and not os.environ.get(variable, "").strip():
            return f'"{card.name}" needs a credential. Set {variable} in the gateway\'s environment and restart it.'
        return None

    async def token(self, card: CardWithCredential) -> str | None:
        """The Bearer token to send now, if the card has one. Raises `Stopped`."""
        if lack := self.missing(card):
            raise Stopped("error", lack)
        if (oauth := card.oauth) is None:
            return os.environ[card.token_env].strip() if card.token_env else None
        held = self._held.get(oauth)
        if held and time.time() < held.renew_at:
            return held.token
        try:
            return (await self._renewals.run(oauth, lambda: self._renew(oauth))).token
        except HttpError as error:
            if held and time.time() < held.expires_at:
                held.renew_at = min(time.time() + RETRY_AFTER, held.expires_at)
                return held.token
            raise Stopped("error", f'"{card.name}" could not get a token for its remote. {error}') from None

    def refused(self, card: CardWithCredential) -> bool:
        """Call on a 401. True if the token was dropped, so that asking again gives a fresh one."""
        if card.oauth:
            self._held.pop(card.oauth, None)
        return card.oauth is not None

    async def _renew(self, oauth: OAuth) -> _Held:
        url = oauth.token_url or endpoint(await discover(self._outbound, oauth.issuer or ""), "token_endpoint")
        terms = {"grant_type": "client_credentials", "scope": oauth.scope, "resource": oauth.resource}
        form = {name: value for name, value in terms.items() if value}
        # The wall clock, since the monotonic one stands still while a laptop sleeps.
        asked = time.time()
        answer = await ask_as_client(self._outbound, url, form, oauth.client_id or "", oauth.client_secret_env)
        token, kind = answer.get("access_token"), str(answer.get("token_type", "bearer"))
        if not isinstance(token, str) or not _SENDABLE.fullmatch(token) or kind.lower() != "bearer":
            raise HttpError("The token endpoint's answer has no Bearer token.")
        lasts = _lifetime(answer.get("expires_in"))
        held = self._held[oauth] = _Held(token, asked + lasts - min(RENEW_AHEAD, lasts / 2), asked + lasts)
        return held


def _lifetime(stated: object) -> float:
    """Some servers send the number as text."""
    try:
        seconds = float(str(stated))
    except ValueError:
        return UNSTATED_LIFETIME
    return seconds if math.isfinite(seconds) and seconds > 0 else UNSTATED_LIFETIME
