"""The link with which a caller connects an account. It signs nobody in, and says nothing of whom it is for."""

from __future__ import annotations

import hmac
from collections.abc import Callable

from isthmus.adapters.http import base64url
from isthmus.adapters.oauth.forms import same, with_query
from isthmus.gateway.errors import NotConnected
from isthmus.gateway.home.live import Home
from isthmus.gateway.identity.callers import LOCAL
from isthmus.gateway.identity.vault import Vault

CONNECT = "/oauth/connect"


class Links:
    """Makes links, and tells whom one was made for."""

    def __init__(self, home: Home, vault: Vault, local_base: Callable[[], str]) -> None:
        """`local_base` opens a port on this machine for `local`, who has no way to sign in."""
        self.served_at: str | None = None
        """The address that this process listens at."""
        self._home = home
        self._key = vault.derive("connect links")
        self.local_base = local_base
        self._reached_at: dict[str, str] = {}

    @property
    def own_url(self) -> str | None:
        return self._home.catalog.settings.public_url or self.served_at

    def note_address(self, caller: str, base: str) -> None:
        """Without `public_url`, a caller's link leads to where that same caller last reached the gateway."""
        self._reached_at[caller] = base

    def url(self, card: str, caller: str) -> str | None:
        if caller == LOCAL:
            base: str | None = self.local_base()
        else:
            base = self._home.catalog.settings.public_url or self._reached_at.get(caller) or self.served_at
        return base and with_query(base + CONNECT, {"card": card, "for": self.proof(card, caller)})

    def proof(self, card: str, caller: str) -> str:
        return base64url.encode(hmac.digest(self._key, f"{card} {caller}".encode(), "sha256")[:18])

    def is_for(self, card: str, caller: str, proof: str | None) -> bool:
        return same(self.proof(card, caller), proof)

    def needed(self, card: str, caller: str, why: str) -> NotConnected:
        if (url := self.url(card, caller)) is None:
            return NotConnected(card, f"{why} There is no link to connect with until public_url is set.")
        return NotConnected(card, why, url=url)
