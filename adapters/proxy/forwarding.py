"""One admitted call: its request to the provider, and the answer back to the agent as it comes."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace
from starlette.types import Send

from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.providers import (
    ProviderClient,
    ProviderResponse,
    billable,
    error_in,
    read_body,
    refusal,
    request_id_in,
    secrets_of,
)
from isthmus.adapters.proxy.errors import ApiError
from isthmus.adapters.proxy.request import ApiRequest
from isthmus.adapters.proxy.usage import UsageReader
from isthmus.gateway.json import Json
from isthmus.gateway.models.calls import Call
from isthmus.gateway.models.model import Endpoint

_SHORTEST_REAL_KEY = 20
_PASSED_BACK = ("content-type", "request-id", "x-request-id", "retry-after", "retry-after-ms", "x-should-retry")


class Answer:
    """The response to the agent."""

    def __init__(self, send: Send, server_send: Send) -> None:
        self.started = False
        self.ended = False
        self.gone = False
        """Whether the agent has hung up."""
        self._send = send
        self._server_send = server_send

    async def start(self, status: int, headers: Mapping[str, str]) -> None:
        self.started = True
        encoded = [(name.encode(), value.encode(errors="replace")) for name, value in headers.items()]
        if not self.gone:
            await self._send({"type": "http.response.start", "status": status, "headers": encoded})

    async def write(self, body: bytes) -> None:
        if body and not self.gone:
            await self._server_send({"type": "http.response.body", "body": body, "more_body": True})

    async def end(self, body: bytes) -> None:
        self.ended = True
        if not self.gone:
            await self._send({"type": "http.response.body", "body": body})


class Forwarding:
    """Makes the call, and tells it what the provider reports."""

    def __init__(self, request: ApiRequest, endpoint: Endpoint, call: Call, answer: Answer) -> None:
        self._request = request
        self._endpoint = endpoint
        self._call = call
        self._answer = answer
        self._usage = UsageReader(request, call)
        self._secrets = [secret.encode() for secret in secrets_of(endpoint)]
        self._long_key = [endpoint.api_key.encode()] if len(endpoint.api_key) >= _SHORTEST_REAL_KEY else []

    async def run(self, client: ProviderClient, path: str, headers: Mapping[str, str], body: bytes) -> None:
        """Raises `ApiError`, also after the answer has begun."""
        self._tell(billable=True)
        try:
            async with client.post(self._endpoint, path, headers, body) as response:
                self._tell(request_id=request_id_in(response.headers))
                if response.status != 200:
                    await self._refused(response)
                elif response.headers.get("content-type", "").startswith("text/event-stream"):
                    await self._stream(response)
                else:
                    self._usage.whole(whole := await read_body(response))
                    await self._whole(response, whole)
        except HttpError as error:
            self._tell(failed=True, billable=not error.unsent)
            raise ApiError(
                502, f"The call to the model's provider failed. {error}", retry=not error.permanent
            ) from None

    async def _stream(self, response: ProviderResponse) -> None:
        answer, usage = self._answer, self._usage
        await answer.start(200, {**_passed_back(response), "cache-control": "no-cache", "x-accel-buffering": "no"})
        while chunk := await response.chunk():
            await answer.write(self._without_secrets(usage.feed(chunk)))
        rest = self._without_secrets(usage.feed(b""))
        self._tell(ended=True, failed=self._call.report.stop_reason is None)
        await answer.end(rest)

    async def _refused(self, response: ProviderResponse) -> None:
        status, body = response.status, await read_body(response)
        self._tell(failed=True, status=status, billable=billable(status, response.headers, body))
        if status == 401:
            # The agent's own key was good, and the provider's words may quote part of the gateway's.
            raise ApiError(502, "The model's provider did not accept the gateway's key (HTTP 401).")
        if self._endpoint.api in ("anthropic", "openai", "foundry") and status >= 400 and error_in(body) is not None:
            return await self._whole(response, body)
        failure = refusal(self._endpoint, status, response.headers, body)
        raise ApiError(status if status >= 400 else 502, str(failure), retry=failure.retryable)

    async def _whole(self, response: ProviderResponse, body: bytes) -> None:
        body = self._without_secrets(body)
        self._tell(ended=True)
        await self._answer.start(response.status, {**_passed_back(response), "content-length": str(len(body))})
        await self._answer.end(body)

    def _without_secrets(self, body: bytes) -> bytes:
        """An answer's own words may happen to hold a header's value or a local server's short key, so those stay."""
        for secret in self._secrets if b'"error"' in body else self._long_key:
            body = body.replace(secret, b"[key]")
        return body

    def _tell(self, **news: Json) -> None:
        self._call.tell(replace(self._call.report, **news))


def _passed_back(response: ProviderResponse) -> dict[str, str]:
    return {name: response.headers[name] for name in _PASSED_BACK if name in response.headers}
