"""Which names the gateway answers to, and which web pages may call it."""

import re
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from isthmus.gateway.config.settings import Settings

_AUTHORITY = re.compile(r"(?P<host>[a-z0-9_.-]{1,253}|\[[0-9a-f:.]{2,45}\])(:(?P<port>[0-9]{1,5}))?")
_EXPOSED = b"WWW-Authenticate, Retry-After, Mcp-Session-Id, MCP-Protocol-Version, A2A-Version, A2A-Extensions"
_HEADER_NAMES = re.compile(rb"[\w.,\t -]{1,4000}")

Headers = list[tuple[bytes, bytes]]


class Origins:
    """The rules of one version of the settings."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        public = urlsplit((settings.public_url or "").lower())
        self._public = f"{public.scheme}://{public.netloc}".removesuffix(":443" if public.scheme == "https" else ":80")
        self._names = [*settings.allowed_hosts, *filter(None, [public.hostname])]
        self._last_good: str | None = None

    def answers_to(self, authority: str) -> bool:
        """Any address will do: DNS rebinding, which this check stops, needs a name that the attacker controls."""
        if authority != self._last_good:
            host = _host(authority)
            if not host or not (is_loopback(host) or _address(host) or self._is_listed(host, authority)):
                return False
            self._last_good = authority
        return True

    def accepts(self, origin: str, authority: str) -> bool:
        """`authority` is the request's `Host`, which has passed `answers_to`."""
        scheme, _, place = origin.lower().partition("://")
        if self.shares_with(origin) or origin.lower() == self._public:
            return True
        host = _host(place)
        if not host or scheme not in ("http", "https"):
            return False
        return (
            place == authority.lower() or is_loopback(host) or not {host, place}.isdisjoint(self.settings.allowed_hosts)
        )

    def shares_with(self, origin: str) -> bool:
        return "*" in self.settings.cors_origins or origin.lower() in self.settings.cors_origins

    def _is_listed(self, host: str, authority: str) -> bool:
        return any(fnmatchcase(host, name) or authority.lower() == name for name in self._names)


def cors_headers(origin: bytes | None) -> Headers:
    """Credentials are never allowed, so another origin's page cannot read what a cookie would show."""
    shared = [(b"access-control-allow-origin", origin), (b"access-control-expose-headers", _EXPOSED)] if origin else []
    # Without an origin too, or a cache would give that answer, which no page may read, to a page.
    return [*shared, (b"vary", b"Origin")]


def preflight_headers(requested: bytes) -> dict[str, str]:
    """Whatever headers were asked for, since MCP's `Mcp-Param-*` cannot be listed."""
    return {
        "Access-Control-Allow-Methods": "GET, POST, DELETE",
        "Access-Control-Allow-Headers": requested.decode() if _HEADER_NAMES.fullmatch(requested) else "Authorization",
        "Access-Control-Max-Age": "600",
    }


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost" or host.endswith(".localhost")


def exposure_warning(host: str, settings: Settings) -> str | None:
    """For a server that listens on `host`."""
    if is_loopback(host.lower()) or (settings.public_url or "").lower().startswith("https://"):
        return None
    return (
        f"Warning: {host} can be reached from other machines, and tokens sent to it travel unencrypted. "
        "Put a TLS proxy in front, and set its https address as public_url in isthmus.yaml."
    )


def _host(authority: str) -> str | None:
    found = _AUTHORITY.fullmatch(authority.lower())
    if not found or int(found["port"] or 0) > 65535:
        return None
    if found["host"].startswith("["):
        return found["host"][1:-1] if isinstance(_address(found["host"][1:-1]), IPv6Address) else None
    return found["host"].removesuffix(".")


def _address(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        return ip_address(host)
    return None
