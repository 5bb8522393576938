"""Asking an OAuth server that the operator named: its metadata, its keys and its endpoints."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.gateway.config.limits import MIB
from isthmus.gateway.errors import Invalid
from isthmus.gateway.json import loads

Document = dict[str, Any]

SECONDS = 10
_DEPTH = 32
_CODE = re.compile(r"[a-z_]{1,40}")


class Declined(HttpError):
    """The server answered, with an error. Of its words only a plain error code is kept: the rest may quote a secret."""

    def __init__(self, host: str | None, status: int, code: object) -> None:
        self.status = status
        self.code = code if isinstance(code, str) and _CODE.fullmatch(code) else None
        super().__init__(f"{host} answered {status}{f' ({self.code})' if self.code else ''}.", permanent=status < 500)


async def ask(
    outbound: Outbound,
    url: str,
    headers: Mapping[str, str] | None = None,
    form: Mapping[str, str] | None = None,
    *,
    guarded: bool = False,
    max_bytes: int = MIB,
) -> Document:
    """The JSON object that a GET, or a POST of `form`, is answered with. Raises `HttpError`."""
    headers = {"Accept": "application/json", **(headers or {})}
    method, body = "GET", None
    if form is not None:
        method, body, headers["Content-Type"] = "POST", urlencode(form).encode(), "application/x-www-form-urlencoded"
    async with outbound.request(
        method, url, headers, body, guarded=guarded, max_bytes=max_bytes, total_seconds=SECONDS
    ) as response:
        try:
            document = loads(await response.read(), _DEPTH)
        except Invalid:
            document = None
    host = outbound.check(url, guarded=False).host
    if response.status != 200:
        raise Declined(host, response.status, document.get("error") if isinstance(document, dict) else None)
    if not isinstance(document, dict):
        raise HttpError(f"{host} did not answer with a JSON object.")
    return document


async def discover(outbound: Outbound, issuer: str) -> Document:
    """From where OpenID Connect puts it, else from where RFC 8414 does."""
    place = urlsplit(issuer.rstrip("/"))
    try:
        metadata = await ask(outbound, f"{place.geturl()}/.well-known/openid-configuration")
    except Declined:
        path = f"/.well-known/oauth-authorization-server{place.path}"
        metadata = await ask(outbound, place._replace(path=path).geturl())
    if metadata.get("issuer") != issuer:
        raise HttpError(f'The metadata of {issuer} gives another "issuer". They must be the same, to the last slash.')
    return metadata


def endpoint(metadata: Document, name: str) -> str:
    """An issuer that is reached over TLS may not send us anywhere without it."""
    url, issuer = metadata.get(name), metadata["issuer"]
    schemes = ("https://",) if issuer.lower().startswith("https://") else ("https://", "http://")
    if not isinstance(url, str) or not url.startswith(schemes):
        raise HttpError(f'The metadata of {issuer} has no usable "{name}".', permanent=True)
    return url


async def ask_as_client(
    outbound: Outbound, url: str, form: Mapping[str, str], client_id: str, secret_env: str | None
) -> Document:
    """With HTTP Basic, which every server must take, and then in the form, which is all that some do."""
    if secret_env is None:
        return await ask(outbound, url, form={**form, "client_id": client_id})
    if not (secret := os.environ.get(secret_env, "").strip()):
        raise HttpError(f"{secret_env} is not set in the gateway's environment.", unsent=True, permanent=True)
    pair = base64.b64encode(f"{quote(client_id, safe='')}:{quote(secret, safe='')}".encode()).decode()
    try:
        return await ask(outbound, url, {"Authorization": f"Basic {pair}"}, form)
    except Declined as declined:
        if declined.status != 401 and declined.code != "invalid_client":
            raise
    return await ask(outbound, url, form={**form, "client_id": client_id, "client_secret": secret})
