"""Fetching another party's public keys, from where the operator said that they are."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.gateway.errors import Invalid
from isthmus.gateway.identity.key_files import keys_of
from isthmus.gateway.identity.signatures import Jwk

JWKS_PATH = "/.well-known/jwks.json"
_MOST_BYTES = 1024 * 1024
_SECONDS = 10


async def find_keys(url: str, ca_file: Path | None = None) -> tuple[list[Jwk], str]:
    """The keys at a JWKS URL or a gateway's address, and where they were.

    Raises `Invalid` for an answer that is no JWKS, and `HttpError` if there is none or the server fails.
    """
    outbound = Outbound()
    try:
        if not url.endswith(".json") and "?" not in url:
            beneath = url.rstrip("/") + JWKS_PATH
            with suppress(Invalid):
                return await _fetch(outbound, beneath, ca_file), beneath
        return await _fetch(outbound, url, ca_file), url
    finally:
        await outbound.close()


async def _fetch(outbound: Outbound, url: str, ca_file: Path | None) -> list[Jwk]:
    headers = {"Accept": "application/json"}
    async with outbound.request(
        "GET", url, headers, guarded=False, ca_file=ca_file, max_bytes=_MOST_BYTES, total_seconds=_SECONDS
    ) as response:
        if response.status != 200:
            failing = response.status >= 500 or response.status == 429
            raise (HttpError if failing else Invalid)(f"It answered with HTTP {response.status}.")
        return keys_of(await response.read())
