"""Any server that speaks Chat Completions, as the core's `Model`."""

from __future__ import annotations

import msgspec
from msgspec.structs import replace

from isthmus.adapters.http.events import EventParser
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.providers import (
    ProviderClient,
    ProviderResponse,
    count_tokens,
    quoted,
    read_body,
    refusal,
    request_id_in,
)
from isthmus.adapters.openai.request import body_of
from isthmus.adapters.openai.stream import Assembly, unreadable
from isthmus.gateway.json import Json
from isthmus.gateway.models.model import Endpoint, Listener, ModelError, Prompt, Reply
from isthmus.gateway.models.openai_dialect import COUNT_PATH, chat_count_request, is_openai


class Chat:
    """Makes each call as one streamed request."""

    def __init__(self, client: ProviderClient) -> None:
        self._client = client

    async def prepare(self, endpoint: Endpoint) -> None:
        return

    async def complete(self, endpoint: Endpoint, prompt: Prompt, max_tokens: int, listener: Listener) -> Reply:
        body = {**body_of(prompt), "stream": True, "stream_options": {"include_usage": True}}
        if is_openai(endpoint, prompt.model):
            # Without a tier, the project's own setting would decide the price.
            body |= {"max_completion_tokens": max_tokens, "service_tier": "default"}
        else:
            body["max_tokens"] = max_tokens
        request_id = None
        try:
            async with self._client.post(endpoint, "/chat/completions", {}, _encoded(body)) as response:
                request_id = request_id_in(response.headers)
                if response.status != 200:
                    raise refusal(endpoint, response.status, response.headers, await read_body(response))
                return replace(await _assemble(endpoint, response, Assembly(listener)), request_id=request_id)
        except HttpError as error:
            failure = ModelError(str(error), billable=not error.unsent, retryable=not error.permanent)
        except ModelError as error:
            failure = error
        failure.request_id = request_id
        raise failure

    async def count(self, endpoint: Endpoint, prompt: Prompt) -> int | None:
        return await count_tokens(self._client, endpoint, COUNT_PATH, {}, _encoded(chat_count_request(body_of(prompt))))


def _encoded(body: Json) -> bytes:
    try:
        return msgspec.json.encode(body)
    except UnicodeEncodeError:
        raise ModelError("The prompt has text that is not valid Unicode.", billable=False) from None


async def _assemble(endpoint: Endpoint, response: ProviderResponse, assembly: Assembly) -> Reply:
    parser = EventParser()
    try:
        while piece := await response.chunk():
            for event in parser.feed(piece):
                if event.data.strip() != b"[DONE]":
                    assembly.add(_chunk(endpoint, event.data))
    except HttpError:
        if not assembly.finished:
            raise
    return assembly.reply()


def _chunk(endpoint: Endpoint, data: bytes) -> Json:
    try:
        chunk = msgspec.json.decode(data, type=dict)
    except (msgspec.DecodeError, ValueError, RecursionError):
        raise unreadable() from None
    if error := chunk.get("error"):
        said = error.get("message") if isinstance(error, dict) else error
        raise ModelError(f"The model failed in mid-answer{quoted(endpoint, said)}", billable=True, retryable=True)
    return chunk
