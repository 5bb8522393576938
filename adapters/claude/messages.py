"""Claude, or any server that speaks the Messages API, as the core's `Model`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.providers import ProviderResponse
from isthmus.gateway.models.model import Endpoint, Listener, ModelError, Prompt, Reply

if TYPE_CHECKING:
    from isthmus.adapters.claude.client import Client


class Claude:
    """Keeps a client for each endpoint, made at its first use."""

    def __init__(self, silence_seconds: float = 300) -> None:
        """`silence_seconds` is how long the API may send nothing before the attempt fails."""
        self._silence_seconds = silence_seconds
        self._clients: dict[Endpoint, Client] = {}
        self._opening = asyncio.Lock()

    async def prepare(self, endpoint: Endpoint) -> None:
        with suppress(ModelError):  # The call itself reports it.
            await self._client(endpoint)

    async def complete(self, endpoint: Endpoint, prompt: Prompt, max_tokens: int, listener: Listener) -> Reply:
        return await (await self._client(endpoint)).complete(prompt, max_tokens, listener)

    async def count(self, endpoint: Endpoint, prompt: Prompt) -> int:
        return await (await self._client(endpoint)).count(prompt)

    @asynccontextmanager
    async def post(
        self, endpoint: Endpoint, path: str, headers: Mapping[str, str], body: bytes
    ) -> AsyncIterator[ProviderResponse]:
        """As a `ProviderClient`, for the clouds, whose addresses, signatures and framing only the SDK knows."""
        try:
            client = await self._client(endpoint)
        except ModelError as error:
            raise HttpError(str(error), unsent=True, permanent=True) from None

        from isthmus.adapters.claude.passing import passed_on

        async with passed_on(client, path, headers, body) as response:
            yield response

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].close()

    async def _client(self, endpoint: Endpoint) -> Client:
        if endpoint not in self._clients:
            async with self._opening:
                if endpoint not in self._clients:
                    # Importing the SDK and loading certificates take seconds, which would stall every other task.
                    self._clients[endpoint] = await asyncio.to_thread(self._open, endpoint)
        return self._clients[endpoint]

    def _open(self, endpoint: Endpoint) -> Client:
        from isthmus.adapters.claude.client import Client

        return Client(endpoint, self._silence_seconds)
