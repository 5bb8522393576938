"""An agent's request to a model API: what must be read to bound its cost, and the little that is changed in it."""

from __future__ import annotations

import codecs
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import msgspec
from msgspec import Raw

from isthmus.adapters.proxy.errors import ApiError, Vendor, malformed, unbounded
from isthmus.gateway.json import Json, loads
from isthmus.gateway.models.bounds import HIDDEN, text_bound
from isthmus.gateway.models.calls import CallRequest, Grant, Report
from isthmus.gateway.models.model import Endpoint
from isthmus.gateway.tasks.parts import new_id

BUILT_IN_TOOL = 8192
"""Tokens allowed for the definition of a tool that the provider describes and the agent runs."""
LARGEST_IMAGE = 50_000
"""Tokens. On gpt-4o-mini an image takes up to 48,169, and on other models far fewer."""
_PREFIXES = 16
_FREE_FORM = frozenset({"input", "input_schema", "input_examples", "parameters", "output_schema", "metadata"})
_NOT_PROMPT = frozenset({"max_tokens", "max_completion_tokens", "max_output_tokens", "stream", "stream_options"})


class ApiRequest(ABC):
    """One request. Whatever is not changed is sent on as the very bytes that came."""

    vendor: ClassVar[Vendor]
    path: ClassVar[str]
    """As the vendor's SDK adds it to a base URL."""
    history: ClassVar[str] = "messages"
    """The field that holds the conversation."""
    refused: ClassVar[tuple[str, ...]]
    """Fields that make the provider do work which no output limit bounds."""

    def __init__(self, body: bytes, max_depth: int) -> None:
        """Raises `ApiError` or a `Refusal`."""
        self.value: Json = loads(body, max_depth)
        if not isinstance(self.value, dict):
            raise ApiError(400, "The body must be a JSON object.")
        self._fields = msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8), type=dict[str, Raw])
        self.model: str = self.value.get("model", "")
        if not (isinstance(self.model, str) and 0 < len(self.model) <= 256 and self.model.isprintable()):
            raise malformed("model", "the name of a model")
        if not isinstance(self.value.get("stream"), bool | None):
            raise malformed("stream", "true or false")
        for name in self.refused:
            if self.value.get(name) not in (None, False, []):
                raise unbounded(name)
        self.limit: int | None = None
        """The most tokens in one answer, if it says."""
        self.choices = 1
        self.min_tokens = 1
        self.allowance = HIDDEN
        """Tokens that the prompt may have beyond its bytes."""
        self._encoded_images = 0
        self.unsized: str | None = None
        """What it holds whose tokens its bytes do not bound."""
        self.countable = True
        """False if even a count would not bound it, since what it points to can change."""
        self.service_tier: str | None = None
        self.fast = self.hour_cache = False
        self._inspect()
        self._prefixes, self._size = ((), None) if self.unsized else self._measure()

    def call_request(self, endpoint: Endpoint, default_limit: int) -> CallRequest:
        return CallRequest(
            id=new_id(),
            api=endpoint.api,
            model=self.model,
            input_tokens=self._size,
            unbounded=self.unsized,
            countable=self.countable,
            max_tokens=(self.limit or default_limit) * self.choices,
            min_tokens=self.min_tokens * self.choices,
            service_tier=self.service_tier,
            fast=self.fast,
            hour_cache=self.hour_cache,
            prefixes=self._prefixes,
        )

    def body(self, grant: Grant, endpoint: Endpoint) -> bytes:
        """What the provider is sent."""
        fields: dict[str, Json] = dict(self._fields)
        if grant.guard_prompt:
            self._add_guard_prompt(fields, grant.guard_prompt)
        # Where nothing counts the output, an added limit could only be too high for the server.
        if self.limit or not grant.unlimited:
            self._set_limit(fields, grant.max_tokens // self.choices, endpoint)
        self._fix_terms(fields, endpoint)
        return msgspec.json.encode(fields)

    @abstractmethod
    def count_request(self) -> tuple[str, bytes]:
        """The path and body that ask the provider for the prompt's tokens."""

    @abstractmethod
    def read(self, report: Report, event: Json) -> Report:
        """`report`, brought up to one event of the stream or the whole answer. It may raise anything on a bad one."""

    def hides(self, event: Json) -> bool:
        """Whether an event is one that the gateway asked for and the agent did not."""
        return False

    @abstractmethod
    def _inspect(self) -> None:
        """Sets the attributes above. Raises `ApiError`."""

    @abstractmethod
    def _add_guard_prompt(self, fields: dict[str, Json], text: str) -> None: ...

    @abstractmethod
    def _set_limit(self, fields: dict[str, Json], max_tokens: int, endpoint: Endpoint) -> None: ...

    def _fix_terms(self, fields: dict[str, Json], endpoint: Endpoint) -> None:
        """Makes sure that the price is known beforehand, and the usage afterwards."""
        return

    def _count(self, name: str) -> int | None:
        count = self.value.get(name)
        if count is not None and (type(count) is not int or not 0 < count < 10**9):
            raise malformed(name, "a whole number above zero")
        return count

    def _objects(self, name: str, *, required: bool = False) -> list[Json]:
        objects = self.value.get(name)
        if objects is None and not required:
            return []
        if not (isinstance(objects, list) and all(isinstance(each, dict) for each in objects)):
            raise malformed(name, "a list of objects")
        return objects

    def _unsized(self, what: str, *, countable: bool = True) -> None:
        if self.countable:
            self.unsized, self.countable = what, countable

    def _image(self, url: Json) -> None:
        """OpenAI scales an image down to a limit, so that only their number matters."""
        self.allowance += LARGEST_IMAGE
        self._encoded_images += len(url) if isinstance(url, str) else 0

    def _raw_list(self, name: str) -> list[Json]:
        return msgspec.json.decode(self._fields[name], type=list[Raw])

    def _measure(self) -> tuple[tuple[tuple[str, int], ...], int]:
        """Its `CallRequest.prefixes`, and a bound on the whole of it."""
        messages = self.value.get(self.history)
        listed = isinstance(messages, list)
        skipped = _NOT_PROMPT | ({self.history} if listed else set())
        rest = {name: value for name, value in self.value.items() if name not in skipped}
        digest, size, marks = hashlib.blake2b(digest_size=16), 0, []
        for piece in (rest, *(messages if listed else ())):
            encoded = msgspec.json.encode(piece)
            digest.update(encoded)
            size += text_bound(encoded.decode())
            marks.append((digest.hexdigest(), size))
        prefixes = tuple((mark, size - so_far + self.allowance) for mark, so_far in marks[: -_PREFIXES - 1 : -1])
        return prefixes, size - self._encoded_images + self.allowance


def blocks_in(value: Json) -> Iterator[Json]:
    """Every object in a conversation, at any depth, but for those in tools' arguments and schemas."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += item
        elif isinstance(item, dict):
            yield item
            pending += (each for name, each in item.items() if name not in _FREE_FORM and isinstance(each, list | dict))
