"""The proxy that the environment names for a URL."""

from __future__ import annotations

from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import TYPE_CHECKING

from isthmus.adapters.http.failures import HttpError

if TYPE_CHECKING:
    from yarl import URL

_MOST_REMEMBERED = 256


class Proxies:
    """Follows `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`. This machine itself is never proxied."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str | None, int | None], str | None] = {}

    def for_url(self, url: URL) -> str | None:
        key = (url.scheme, url.raw_host, url.port)
        if key not in self._known:
            if len(self._known) >= _MOST_REMEMBERED:
                self._known.clear()
            self._known[key] = _proxy_for(url)
        return self._known[key]


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.rstrip(".").lower() == "localhost"


def _proxy_for(url: URL) -> str | None:
    from urllib.request import getproxies, proxy_bypass

    host, proxies = url.raw_host or "", getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or is_loopback(host) or proxy_bypass(f"{host}:{url.port}") or _in_ranges(host, proxies.get("no", "")):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if proxy.lower().startswith(("http://", "https://")):
        return proxy
    if url.scheme not in proxies:
        return None  # `ALL_PROXY` is often a SOCKS proxy that is meant for other programs.
    message = f"{url.scheme.upper()}_PROXY must name an http:// or https:// proxy. The gateway cannot use SOCKS."
    raise HttpError(message, unsent=True, permanent=True)


def _in_ranges(host: str, no_proxy: str) -> bool:
    """Python reads `NO_PROXY` as names alone, but it often lists CIDR ranges."""
    for entry in no_proxy.split(","):
        with suppress(ValueError):
            if ip_address(host) in ip_network(entry.strip(), strict=False):
                return True
    return False
