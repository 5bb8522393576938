"""Claude, or any server that speaks the Messages API, as the core's `Model`."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from isthmus.gateway.models.model import Endpoint, ModelError, Prompt, Reply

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

    async def complete(
        self, endpoint: Endpoint, prompt: Prompt, max_tokens: int, on_text: Callable[[str], None]
    ) -> Reply:
        return await (await self._client(endpoint)).complete(prompt, max_tokens, on_text)

    async def count(self, endpoint: Endpoint, prompt: Prompt) -> int:
        return await (await self._client(endpoint)).count(prompt)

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
