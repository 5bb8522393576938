"""The credential that a card presents to its remote. It is always the card's own, never the caller's."""

from __future__ import annotations

import os

from adapters.http.client import Outbound
from gateway.agents.cards import A2ACard, McpCard
from gateway.errors import Stopped

Remote = A2ACard | McpCard


class Credentials:
    def __init__(self, outbound: Outbound) -> None:
        self._outbound = outbound

    def missing(self, card: Remote) -> str | None:
        variable = card.oauth.client_secret_env if card.oauth else card.token_env
        if variable and not os.environ.get(variable, "").strip():
            return f'"{card.name}" needs a credential. Set {variable} in the gateway\'s environment and restart it.'
        return None

    async def token(self, card: Remote) -> str | None:
        """The Bearer token to send now, if the card has one. Raises `Stopped`."""
        if lack := self.missing(card):
            raise Stopped("error", lack)
        return os.environ[card.token_env].strip() if card.token_env else None

    def refused(self, card: Remote) -> bool:
        """Call on a 401. True if the token was dropped, so that asking again gives a fresh one."""
        return False
