"""What the core asks of a model. Content is in the Messages API's own JSON, because it must go back unchanged."""

from __future__ import annotations

from typing import Protocol

import msgspec
from msgspec import Struct

from isthmus.gateway.config.providers import Api
from isthmus.gateway.json import Json


class Endpoint(Struct, frozen=True):
    """Where a model is, and the key to it."""

    base_url: str | None
    api_key: str
    """Empty for a cloud whose own chain of credentials is to be used."""
    api: Api = "anthropic"
    headers: tuple[tuple[str, str], ...] = ()
    region: str | None = None
    project: str | None = None

    def __repr__(self) -> str:
        return f"Endpoint({self.base_url!r})"


class Prompt(Struct, frozen=True, kw_only=True):
    """All that one call to a model is given."""

    model: str
    system: str
    messages: list[Json]
    tools: list[Json] = []
    effort: str | None = None
    output_schema: Json = None


def schema_instruction(schema: Json) -> str:
    """What is added to the system prompt where the API may not hold the model to the schema."""
    return f"\n\nYour final answer is JSON alone, and fits this JSON Schema: {msgspec.json.encode(schema).decode()}"


class Tokens(Struct, frozen=True, omit_defaults=True):
    """Usage as the API reports it: `input` leaves out what was read from or written to the cache."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    """Written with the one-hour lifetime, and not counted in `cache_write`."""
    us_only: bool = False
    fast: bool = False
    service_tier: str | None = None
    """OpenAI's, if it is not the default."""

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write + self.cache_write_1h


class Reply(Struct, frozen=True, omit_defaults=True):
    """What one call to a model returned."""

    content: list[Json]
    stop_reason: str
    tokens: Tokens
    refusal_category: str | None = None
    reported: bool = True
    """False if the server gave no usage, so that `tokens` says nothing."""
    request_id: str | None = None
    redacted: bool = False
    """Whether the guards changed `content`, so that it is not what the model wrote."""


class Listener(Protocol):
    """Hears of a reply while it is being written."""

    def started(self, tokens: Tokens) -> None:
        """The API has reported the prompt's tokens."""

    def text(self, text: str) -> None: ...


class ModelError(Exception):
    """One attempt failed. The message is fit to show to a caller."""

    def __init__(
        self, message: str, *, billable: bool, retryable: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.billable = billable
        """False only when it is certain that nothing was charged."""
        self.retryable = retryable
        self.retry_after = retry_after
        self.status: int | None = None
        self.request_id: str | None = None
        """The provider's name for the call, which its support asks for."""


class Model(Protocol):
    """A model API."""

    async def prepare(self, endpoint: Endpoint) -> None:
        """Does the slow part of a first call, so that no reservation is held, or forfeited, for it."""

    async def complete(self, endpoint: Endpoint, prompt: Prompt, max_tokens: int, listener: Listener) -> Reply:
        """Sends exactly one request, streamed, and never retries it. Raises `ModelError`."""

    async def count(self, endpoint: Endpoint, prompt: Prompt) -> int | None:
        """The API's free estimate of the prompt's tokens, or None if it makes none. Raises `ModelError`."""
