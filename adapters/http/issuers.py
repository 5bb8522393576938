"""Asking an OAuth server for its metadata, its keys and other documents."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.gateway.config.limits import MIB
from isthmus.gateway.errors import Invalid
from isthmus.gateway.json import loads

Document = dict[str, Any]

SECONDS = 10
_DEPTH = 32
_OPENID = "/.well-known/openid-configuration"
_OAUTH = "/.well-known/oauth-authorization-server"
_CODE = re.compile(r"[a-z_]{1,40}")


class Declined(HttpError):
    """The server answered, with an error. Of its words only a plain error code is kept: the rest may quote a secret."""

    def __init__(self, host: str | None, status: int, code: object) -> None:
        self.status = status
        self.code = code if isinstance(code, str) and _CODE.fullmatch(code) else None
        super().__init__(f"{host} answered {status}{f' ({self.code})' if self.code else ''}.", permanent=status < 500)


class NotJson(HttpError):
    """The server answered with something else, as many do with their front page for any path."""


class OtherIssuer(HttpError):
    """The metadata is not that of the issuer that was asked for."""


async def ask(
    outbound: Outbound,
    url: str,
    headers: Mapping[str, str] | None = None,
    body: bytes | None = None,
    *,
    guarded: bool = False,
    ca_file: Path | None = None,
    max_bytes: int = MIB,
) -> Document:
    """The JSON object that a GET, or a POST of `body`, is answered with. Raises `HttpError`."""
    headers = {"Accept": "application/json", **(headers or {})}
    method = "GET" if body is None else "POST"
    async with outbound.request(
        method, url, headers, body, guarded=guarded, ca_file=ca_file, max_bytes=max_bytes, total_seconds=SECONDS
    ) as response:
        try:
            document = loads(await response.read(), _DEPTH)
        except Invalid:
            document = None
    host = outbound.check(url, guarded=False).host
    code = document.get("error") if isinstance(document, dict) else None
    # Some servers send their errors with a 200.
    if code or response.status not in (200, 201):
        raise Declined(host, response.status, code)
    if not isinstance(document, dict):
        raise NotJson(f"{host} did not answer with a JSON object.")
    return document


async def discover(outbound: Outbound, issuer: str, *, guarded: bool = False, ca_file: Path | None = None) -> Document:
    """From where OpenID Connect puts it, else from where RFC 8414 does, else from the place that mixes the two."""
    place = urlsplit(issuer.rstrip("/"))
    paths = dict.fromkeys((f"{place.path}{_OPENID}", f"{_OAUTH}{place.path}", f"{_OPENID}{place.path}"))
    urls = [place._replace(path=path).geturl() for path in paths]
    metadata = await first_document(outbound, urls, guarded=guarded, ca_file=ca_file)
    if metadata.get("issuer") != issuer:
        raise OtherIssuer(f'The metadata of {issuer} gives another "issuer". They must be the same, to the last slash.')
    return metadata


async def first_document(outbound: Outbound, urls: Sequence[str], *, guarded: bool, ca_file: Path | None) -> Document:
    for url in urls[:-1]:
        with suppress(Declined, NotJson):
            return await ask(outbound, url, guarded=guarded, ca_file=ca_file)
    return await ask(outbound, urls[-1], guarded=guarded, ca_file=ca_file)


def endpoint(metadata: Document, name: str) -> str:
    """An issuer that is reached over TLS may not send us anywhere without it."""
    url, issuer = metadata.get(name), metadata["issuer"]
    schemes = ("https://",) if issuer.lower().startswith("https://") else ("https://", "http://")
    if not isinstance(url, str) or not url.startswith(schemes):
        raise HttpError(f'The metadata of {issuer} has no usable "{name}".', permanent=True)
    return url
