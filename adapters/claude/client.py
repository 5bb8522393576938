"""One endpoint of the Messages API, through the `anthropic` SDK. Importing this module imports the SDK."""

from __future__ import annotations

from collections.abc import Mapping

import anthropic
import httpx2
from msgspec.structs import replace

from isthmus.adapters.claude.failures import receiving, sending
from isthmus.adapters.claude.request import body_of
from isthmus.adapters.claude.sdk import sdk_for
from isthmus.adapters.claude.stream import Assembly
from isthmus.adapters.http.providers import request_id_in
from isthmus.gateway.json import Json
from isthmus.gateway.models.model import Endpoint, Listener, ModelError, Prompt, Reply


class Client:
    """Sends requests to one endpoint with one key."""

    def __init__(self, endpoint: Endpoint, silence_seconds: float) -> None:
        self.endpoint = endpoint
        self._sdk = sdk_for(endpoint, silence_seconds)

    async def complete(self, prompt: Prompt, max_tokens: int, listener: Listener) -> Reply:
        body = {**body_of(prompt), "max_tokens": max_tokens, "stream": True}
        with sending(self.endpoint):
            events = await self.stream("/v1/messages", body, {})
        request_id = request_id_in(events.response.headers)
        try:
            async with events:
                return replace(await self._assemble(events, Assembly(listener)), request_id=request_id)
        except ModelError as error:
            error.request_id = request_id
            raise

    async def count(self, prompt: Prompt) -> int:
        try:
            with sending(self.endpoint):
                answer, _ = await self.post("/v1/messages/count_tokens", body_of(prompt), {})
        except ModelError as error:
            error.billable = False
            raise
        count = answer.get("input_tokens") if isinstance(answer, dict) else None
        if not isinstance(count, int) or count < 0:
            raise ModelError("The model's API did not count the prompt's tokens.", billable=False)
        return count

    async def stream(self, path: str, body: Json, headers: Mapping[str, str]) -> anthropic.AsyncStream[object]:
        """Events as plain JSON: they must go back unchanged, and a model of each would be costly to build."""
        events = anthropic.AsyncStream[object]
        options: anthropic.RequestOptions = {"headers": headers}
        return await self._sdk.post(path, body=body, options=options, cast_to=object, stream=True, stream_cls=events)

    async def post(self, path: str, body: Json, headers: Mapping[str, str]) -> tuple[Json, Mapping[str, str]]:
        """The answer, and its headers."""
        response = await self._sdk.post(path, body=body, options={"headers": headers}, cast_to=httpx2.Response)
        answer = response.json()
        if isinstance(answer, dict) and "inputTokens" in answer:  # Bedrock's count
            answer = {"input_tokens": answer["inputTokens"]}
        return answer, response.headers

    async def close(self) -> None:
        await self._sdk.close()

    async def _assemble(self, events: anthropic.AsyncStream[object], assembly: Assembly) -> Reply:
        while True:
            try:
                with receiving(self.endpoint):
                    event = await anext(events, None)
            except ModelError:
                if not assembly.finished:
                    raise
                event = None
            if event is None:
                return assembly.reply()
            assembly.add(event)
