"""Operations on a running gateway."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import quote, urlencode

import msgspec

from isthmus.adapters.http.client import Outbound, Response
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.operations.operation import Routed
from isthmus.gateway.errors import Invalid, Refusal, Unavailable
from isthmus.gateway.json import Json

MOST_BYTES = 2**40
IDLE_SECONDS = 600
"""Verifying a long audit trail says nothing until it is done."""


class _Cause(msgspec.Struct):
    """What a gateway says of a refusal."""

    message: str


class _Refused(msgspec.Struct):
    """The body of a refusal."""

    error: _Cause


class Client:
    """Sends operations to the gateway at `base`. What it refuses is raised as a `Refusal`."""

    def __init__(self, outbound: Outbound, base: str, token: str) -> None:
        self._outbound = outbound
        self._base = base
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    async def ask(self, request: Routed) -> Json:
        async with self._sent(request) as response:
            try:
                return msgspec.json.decode(await response.read(), type=dict)
            except msgspec.DecodeError:
                raise self._stranger(response) from None

    async def download(self, request: Routed, media_type: str) -> AsyncIterator[bytes]:
        async with self._sent(request) as response:
            if response.media_type != media_type:
                raise self._stranger(response)
            while chunk := await response.chunk():
                yield chunk

    @asynccontextmanager
    async def _sent(self, request: Routed) -> AsyncIterator[Response]:
        try:
            path, body = _written(request)
        except UnicodeEncodeError:
            raise Invalid("An argument is not UTF-8 text.") from None
        try:
            async with self._outbound.request(
                request.method,
                self._base + path,
                self._headers,
                body,
                guarded=False,
                max_bytes=MOST_BYTES,
                idle_seconds=IDLE_SECONDS,
            ) as response:
                if response.status != 200:
                    raise await self._refusal(response)
                yield response
        except HttpError as error:
            raise (Invalid if error.permanent else Unavailable)(str(error)) from error

    async def _refusal(self, response: Response) -> Refusal:
        try:
            message = msgspec.json.decode(await response.read(), type=_Refused).error.message
        except msgspec.DecodeError:
            return self._stranger(response)
        if response.status == 404 and message.startswith("Not Found"):
            return Invalid(f"{self._base} has no such route. Check --url, or upgrade that gateway.")
        return (Unavailable if response.status == 429 or response.status >= 500 else Invalid)(message)

    def _stranger(self, response: Response) -> Refusal:
        kind = Unavailable if response.status >= 500 else Invalid
        return kind(f"{self._base} answered with HTTP {response.status}, and not as Isthmus does. Check --url.")


def _written(request: Routed) -> tuple[str, bytes | None]:
    """The path with its query, and the body."""
    fields = {name: value for name, value in msgspec.to_builtins(request).items() if value is not None}
    path = request.path.format(id=quote(fields.pop("id", ""), safe=""))
    if request.method == "POST":
        return path, msgspec.json.encode(fields)
    return f"{path}?{urlencode(fields)}", None
