"""Reading another party's public keys, from where the operator said that they are."""

from __future__ import annotations

import asyncio
import json
from pathlib import Path
from urllib.parse import urlsplit

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.gateway.errors import Invalid
from isthmus.gateway.identity.signatures import Jwk, keys_in

JWKS_PATH = "/.well-known/jwks.json"
_MOST_BYTES = 1024 * 1024
_SECONDS = 10


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def keys_of(content: bytes) -> list[Jwk]:
    """Raises `Invalid`. The content may be in any of JSON's encodings, with or without a BOM."""
    try:
        return keys_in(json.loads(content))
    except (ValueError, RecursionError):
        raise Invalid("It is not JSON.") from None


async def read_keys(path: Path) -> list[Jwk]:
    """Raises `Invalid`."""
    try:
        return keys_of(await asyncio.to_thread(path.read_bytes))
    except OSError as error:
        raise Invalid(f"{error.strerror}.") from None


async def fetch_keys(outbound: Outbound, url: str, ca_file: Path | None = None) -> list[Jwk]:
    """Raises `Invalid` for an answer that is no JWKS, and `HttpError` if there is none or the server fails."""
    headers = {"Accept": "application/json"}
    async with outbound.request(
        "GET", url, headers, guarded=False, ca_file=ca_file, max_bytes=_MOST_BYTES, total_seconds=_SECONDS
    ) as response:
        if response.status != 200:
            failing = response.status >= 500 or response.status == 429
            raise (HttpError if failing else Invalid)(f"It answered with HTTP {response.status}.")
        return keys_of(await response.read())


async def find_keys(outbound: Outbound, url: str, ca_file: Path | None = None) -> tuple[list[Jwk], str]:
    """As `fetch_keys`, but `url` may also be a gateway's address. Returns the keys, and where they were."""
    if not urlsplit(url).path.endswith(".json"):
        beneath = url.rstrip("/") + JWKS_PATH
        try:
            return await fetch_keys(outbound, beneath, ca_file), beneath
        except Invalid:
            pass
    return await fetch_keys(outbound, url, ca_file), url
