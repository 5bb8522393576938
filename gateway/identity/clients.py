"""OAuth clients, and where their codes may be sent."""

import re
from typing import Protocol

from msgspec import Struct

from isthmus.gateway.clock import DAY, MINUTE

UNUSED_LASTS = DAY
"""How long a registration is kept if nobody allows its client anything."""
UNUSED_HOLDS = 15 * MINUTE
"""How long it is sure of its place, when the limit is reached: time for a person to sign in and consent."""
IDLE_LASTS = 90 * DAY
"""How long it is kept after its last grant has run out."""

# Narrower than a URL parser, so that the host shown for consent is the one that every browser goes to.
_REST = r"(?P<rest>[/?][A-Za-z0-9._~%!$&'()*+,;=:@/?\[\]-]*)?"
_HTTPS = re.compile(rf"https://(?P<host>[A-Za-z0-9.-]+|\[[0-9a-fA-F:]+\])(:[0-9]{{1,5}})?{_REST}")
_LOOPBACK = re.compile(rf"http://(?P<host>localhost|127\.0\.0\.1|\[::1\])(:[0-9]{{1,5}})?{_REST}")
_LONGEST = 2000


class Client(Struct, frozen=True):
    """A program that may ask a person for a grant."""

    id: str
    name: str
    redirect_uris: tuple[str, ...]
    secret_hash: str | None = None

    def may_return_to(self, uri: str) -> bool:
        """An exact match, but for the port on loopback, which a native app learns only as it starts (RFC 8252)."""
        portless = _portless(uri)
        return uri in self.redirect_uris or (portless is not None and portless in map(_portless, self.redirect_uris))


class ClientStore(Protocol):
    """Where registered clients are stored."""

    async def add(self, client: Client, most: int) -> bool:
        """False if `most` are registered already, and none is unused and old enough to give way."""

    async def get(self, client_id: str) -> Client | None: ...


def https_host(url: str) -> str | None:
    found = _HTTPS.fullmatch(url) if len(url) <= _LONGEST else None
    return found["host"].lower() if found else None


def is_loopback(uri: str) -> bool:
    return _portless(uri) is not None


def _portless(uri: str) -> tuple[str, str] | None:
    found = _LOOPBACK.fullmatch(uri) if len(uri) <= _LONGEST else None
    return (found["host"], found["rest"] or "/") if found else None
