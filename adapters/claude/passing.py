"""Passing an agent's own request to a cloud, and giving back the answer as the Messages API would have sent it."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import anthropic
import msgspec

from isthmus.adapters.claude.client import Client
from isthmus.adapters.claude.failures import receiving, sending
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.providers import ProviderResponse, request_id_in
from isthmus.gateway.json import Json
from isthmus.gateway.models.model import ModelError


class _Whole:
    """An answer that has already been read."""

    def __init__(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        self.status = status
        self.headers = headers
        self._body = body

    async def chunk(self) -> bytes:
        body, self._body = self._body, b""
        return body


class _Events:
    """A stream, as server-sent events whatever its framing was."""

    def __init__(self, client: Client, events: anthropic.AsyncStream[object]) -> None:
        self.status = 200
        self.headers: Mapping[str, str] = _headers(events.response.headers, "text/event-stream")
        self._client = client
        self._events = events

    async def chunk(self) -> bytes:
        try:
            with receiving(self._client.endpoint):
                event: Json = await anext(self._events, None)
        except ModelError as error:
            raise HttpError(str(error)) from None
        if event is None:
            return b""
        return b"event: %b\ndata: %b\n\n" % (str(event.get("type")).encode(), msgspec.json.encode(event))


@asynccontextmanager
async def passed_on(
    client: Client, path: str, headers: Mapping[str, str], body: bytes
) -> AsyncIterator[ProviderResponse]:
    request = msgspec.json.decode(body)
    betas = {name: value for name, value in headers.items() if name == "anthropic-beta"}
    events, response = None, None
    try:
        with sending(client.endpoint):
            try:
                if request.get("stream"):
                    events = await client.stream(path, request, betas)
                else:
                    answer, got = await client.post(path, request, betas)
                    response = _Whole(200, _headers(got, "application/json"), msgspec.json.encode(answer))
            except anthropic.APIStatusError as error:
                response = _Whole(error.status_code, error.response.headers, error.response.content)
    except ModelError as error:
        raise HttpError(str(error), unsent=not error.billable, permanent=not error.retryable) from None
    if response:
        yield response
    elif events:
        async with events:
            yield _Events(client, events)


def _headers(got: Mapping[str, str], media_type: str) -> dict[str, str]:
    request_id = request_id_in(got)
    return {"content-type": media_type, **({"request-id": request_id} if request_id else {})}
