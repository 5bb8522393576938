"""The proxy that the environment names for a URL."""

from __future__ import annotations

import logging
import re
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from yarl import URL

log = logging.getLogger(__name__)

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
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        return f".{host.rstrip('.').lower()}".endswith(".localhost")


def _proxy_for(url: URL) -> str | None:
    from urllib.request import getproxies, proxy_bypass

    host, proxies = url.raw_host or "", getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or is_loopback(host):
        return None
    listed = re.split(r"[,;\s]+", proxies.get("no", ""))
    if proxy_bypass(host) or any(_covers(entry, host, url.port) for entry in listed if entry):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if proxy.lower().startswith(("http://", "https://")):
        return proxy
    log.warning("%s is reached without the proxy, since the gateway can use only http:// and https:// ones.", host)
    return None


def _covers(entry: str, host: str, port: int | None) -> bool:
    """The forms of `NO_PROXY` that other programs take and Python does not."""
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    domain = entry.lower().lstrip("*.")
    return entry == "*" or any(f".{name}".endswith(f".{domain}") for name in (host, f"{host}:{port}"))
