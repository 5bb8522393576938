"""Plain HTTP to a model provider, and what the status of its answer means for the bill."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Protocol

import msgspec

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.retry_after import seconds_in
from isthmus.gateway.config.limits import MIB
from isthmus.gateway.json import Json
from isthmus.gateway.models.model import Endpoint, ModelError

SILENCE_SECONDS = 600
"""How long a provider may send nothing. An answer that is not streamed comes only at its end."""
_LONGEST_ANSWER = 256 * MIB
_VENDOR_URLS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}
_REQUEST_IDS = ("request-id", "x-request-id", "x-amzn-requestid")
_PASSING_STATUSES = (408, 409, 429)
_SPEND_LIMITS = ("spend_limit", "insufficient_quota")
_COUNT_SECONDS = 20
_DETAIL_LENGTH = 500
_SHORTEST_SECRET = 8


class ProviderResponse(Protocol):
    """A provider's answer of any status, whose body can be read once."""

    status: int
    headers: Mapping[str, str]

    async def chunk(self) -> bytes:
        """The next piece of the body, which is empty at the end. Raises `HttpError`."""


class ProviderClient(Protocol):
    """Sends a request as it is, with the provider's credentials added."""

    def post(
        self, endpoint: Endpoint, path: str, headers: Mapping[str, str], body: bytes
    ) -> AbstractAsyncContextManager[ProviderResponse]:
        """`path` is as the API's own SDK adds it to a base URL. Raises `HttpError`, and never retries."""


class HttpProviders:
    """The `ProviderClient` for the APIs `anthropic` and `openai`."""

    def __init__(self, outbound: Outbound) -> None:
        self._outbound = outbound

    def post(
        self, endpoint: Endpoint, path: str, headers: Mapping[str, str], body: bytes
    ) -> AbstractAsyncContextManager[ProviderResponse]:
        if fault := credential_fault(endpoint):
            raise HttpError(fault, unsent=True, permanent=True)
        url = (endpoint.base_url or _VENDOR_URLS[endpoint.api]).rstrip("/") + path
        sent = {**headers, "content-type": "application/json", "authorization": f"Bearer {endpoint.api_key}"}
        if url.startswith("http:"):
            # Local servers drop kept connections unannounced, and without TLS there is no handshake to save.
            sent["connection"] = "close"
        return self._outbound.request(
            "POST",
            url,
            sent | dict(endpoint.headers),
            body,
            guarded=False,
            max_bytes=_LONGEST_ANSWER,
            idle_seconds=SILENCE_SECONDS,
        )


async def read_body(response: ProviderResponse) -> bytes:
    chunks = []
    while chunk := await response.chunk():
        chunks.append(chunk)
    return b"".join(chunks)


async def count_tokens(
    client: ProviderClient, endpoint: Endpoint, path: str, headers: Mapping[str, str], body: bytes
) -> int | None:
    """The provider's free count of a prompt. None if it has none, as most compatible servers. Raises `ModelError`."""
    try:
        async with asyncio.timeout(_COUNT_SECONDS), client.post(endpoint, path, headers, body) as response:
            answer = await read_body(response)
    except (HttpError, TimeoutError) as error:
        cause = str(error) or "The provider took too long."
        raise ModelError(cause, billable=False, retryable=True) from None
    # A server that lacks the route says 404 too, but has no reason to name a part of the request.
    lacking = response.status in (403, 405, 501) or (
        response.status == 404 and not (error_in(answer) or {}).get("param")
    )
    if response.status != 200 and not lacking:
        raise refusal(endpoint, response.status, response.headers, answer)
    count = _object_in(answer).get("input_tokens")
    return count if type(count) is int and count > 0 else None


def credential_fault(endpoint: Endpoint) -> str | None:
    if not (endpoint.api_key.isascii() and endpoint.api_key.isprintable()):
        return "The API key has characters that no key has. Copy it again."
    for name, value in endpoint.headers:
        if not (name + value).isascii() or not (name + value).isprintable():
            return f"The provider's header {name[:50]!r} has characters that a header cannot have."
    return None


def secrets_of(endpoint: Endpoint) -> list[str]:
    """What was sent to the provider that nobody else may see."""
    sent = (endpoint.api_key, *(value.removeprefix("Bearer ") for _, value in endpoint.headers))
    return [secret for secret in sent if len(secret) >= _SHORTEST_SECRET]


def request_id_in(headers: Mapping[str, str]) -> str | None:
    found = next((headers[name] for name in _REQUEST_IDS if name in headers), None)
    return found[:200] if found and found.isascii() and found.isprintable() else None


def error_in(body: bytes) -> dict[str, Json] | None:
    """The error object that every provider's refusal has, and a proxy's page does not."""
    error = _object_in(body).get("error")
    return error if isinstance(error, dict) else None


def _object_in(body: bytes) -> dict[str, Json]:
    try:
        return msgspec.json.decode(body, type=dict)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return {}


def billable(status: int, headers: Mapping[str, str], body: bytes) -> bool:
    """Only a refusal that comes before the work is free. A proxy's error may come after the provider has served."""
    if status < 500:
        return status in (408, 499)
    own = error_in(body) is not None or "x-amzn-errortype" in headers
    return not (own and status in (500, 501, 503, 529))


def refusal(endpoint: Endpoint, status: int, headers: Mapping[str, str], body: bytes) -> ModelError:
    """An answer that is not a success."""
    error = error_in(body) or {}
    detail = quoted(endpoint, (error or _object_in(body)).get("message"))
    retryable, wait = False, None
    if status == 401:
        # Without the API's words, since some servers quote part of the key.
        message = "The model's API did not accept the API key (HTTP 401)."
    elif any(code in str({**error, "message": ""}) for code in _SPEND_LIMITS):
        message = f"The account has reached its spend limit at the model's API{detail}"
    else:
        message = f"The model's API answered HTTP {status}{detail}"
        passing = status in _PASSING_STATUSES or (status >= 500 and status != 501)
        retryable = passing and headers.get("x-should-retry") != "false"
        wait = seconds_in(headers.get("retry-after")) if retryable else None
    costs = billable(status, headers, body)
    failure = ModelError(message, billable=costs, retryable=retryable, retry_after=None if wait == math.inf else wait)
    failure.status, failure.request_id = status, request_id_in(headers)
    return failure


def quoted(endpoint: Endpoint, said: object) -> str:
    """The end of a sentence about an error: the provider's own words, without any secret."""
    if not (said and isinstance(said, str)):
        return "."
    for secret in secrets_of(endpoint):
        said = said.replace(secret, "[key]")
    return f": {said[:_DETAIL_LENGTH]}"
