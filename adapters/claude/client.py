"""One endpoint of the Messages API, through the `anthropic` SDK. Importing this module imports the SDK."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import anthropic
import httpx2

from isthmus.adapters.claude.failures import failure
from isthmus.adapters.claude.request import body_of
from isthmus.adapters.claude.stream import Assembly
from isthmus.gateway.models.model import Endpoint, ModelError, Prompt, Reply

_DEFAULT_URL = "https://api.anthropic.com"
_CONNECT_SECONDS = 10


class Client:
    """Sends requests to one endpoint with one key."""

    def __init__(self, endpoint: Endpoint, silence_seconds: float) -> None:
        url = _url(endpoint.base_url or _DEFAULT_URL)
        self._key = endpoint.api_key.strip()
        if not (self._key and self._key.isascii() and self._key.isprintable()):
            raise ModelError("The API key is empty or has characters that no key has. Copy it again.", billable=False)
        self._sdk = anthropic.AsyncAnthropic(
            api_key=self._key,
            base_url=url,
            max_retries=0,
            timeout=httpx2.Timeout(silence_seconds, connect=_CONNECT_SECONDS),
            # The SDK's spans can carry prompts, which would go round the gateway's redaction.
            open_telemetry=False,
            http_client=anthropic.DefaultAsyncHttpxClient(follow_redirects=False),
        )
        # Replaces ANTHROPIC_CUSTOM_HEADERS, which the SDK has no option to ignore and which can hold credentials.
        # Local servers drop kept connections unannounced, and without TLS there is no handshake to save.
        self._sdk._custom_headers = {"Connection": "close"} if url.scheme == "http" else {}

    async def complete(self, prompt: Prompt, max_tokens: int, on_text: Callable[[str], None]) -> Reply:
        assembly = Assembly(on_text)
        with self._classified(assembly):
            # Events as plain JSON: they must go back unchanged, and a model of each would be costly to build.
            events = await self._sdk.post(
                "/v1/messages",
                body={**body_of(prompt), "max_tokens": max_tokens, "stream": True},
                cast_to=object,
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
            )
        async with events:
            while True:
                try:
                    with self._classified(assembly):
                        event = await anext(events, None)
                except ModelError:
                    if not assembly.finished:
                        raise
                    event = None
                if event is None:
                    return assembly.reply()
                assembly.add(event)

    async def count(self, prompt: Prompt) -> int:
        try:
            with self._classified(Assembly(lambda _: None)):
                answer = await self._sdk.post("/v1/messages/count_tokens", body=body_of(prompt), cast_to=object)
        except ModelError as error:
            error.billable = False
            raise
        count = answer.get("input_tokens") if isinstance(answer, dict) else None
        if not isinstance(count, int) or count < 0:
            raise ModelError("The model's API did not count the prompt's tokens.", billable=False)
        return count

    async def close(self) -> None:
        await self._sdk.close()

    @contextmanager
    def _classified(self, assembly: Assembly) -> Iterator[None]:
        # Never chained: the SDK's errors hold the request, and so the key.
        try:
            yield
        except anthropic.APIError as error:
            raise failure(error, self._key) from None
        except UnicodeEncodeError:
            raise ModelError("The prompt has text that is not valid Unicode.", billable=False) from None
        except (ValueError, RecursionError, httpx2.HTTPError):
            raise assembly.unreadable() from None


def _url(text: str) -> httpx2.URL:
    try:
        url = httpx2.URL(text)
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise ModelError("The model's base_url is not a valid http:// or https:// address.", billable=False)
    return url
