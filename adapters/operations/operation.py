"""The two shapes of an operation, and what they work on."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import date
from typing import ClassVar, Generic, Protocol, TypeVar

from msgspec import Struct

from isthmus.gateway.audit.chain import Link, Sealed, Verifier
from isthmus.gateway.audit.records import Trail
from isthmus.gateway.clock import DAY, FOR_EVER
from isthmus.gateway.errors import Invalid
from isthmus.gateway.home.live import Home
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.identity.grants import Grants
from isthmus.gateway.identity.tokens import Tokens
from isthmus.gateway.json import Json

Source = TypeVar("Source")
_EPOCH = date(1970, 1, 1)


class ReadableTrail(Trail, Protocol):
    """The audit trail, for those who check it."""

    async def seal(self) -> None: ...

    def sealed(self) -> AsyncIterator[Sealed]: ...

    async def verify(self, lodged: Link | None = None) -> Verifier: ...


@dataclass(frozen=True)
class Stores:
    """All that operations on tokens and the audit trail need, which is quicker to open than a gateway."""

    home: Home
    tokens: Tokens
    grants: Grants
    trail: ReadableTrail


class Routed(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A request. Its fields travel in the path if that names them, and else in a GET's query or a POST's body."""

    method: ClassVar[str] = "GET"
    path: ClassVar[str]


class Operation(Routed, Generic[Source], frozen=True, kw_only=True):
    """A request that is answered in JSON."""

    @abstractmethod
    async def perform(self, source: Source, viewer: Caller) -> Json:
        """Checks that `viewer` may ask this, and does it."""


class Download(Routed, Generic[Source], frozen=True, kw_only=True):
    """A request that is answered with a file."""

    @property
    def media_type(self) -> str:
        return "text/csv"

    @abstractmethod
    def chunks(self, source: Source, viewer: Caller) -> AsyncIterator[bytes]:
        """Refuses, if it does, before the first chunk."""


def span(since: date | None, until: date | None) -> tuple[int, int]:
    """From the start of one day to the end of another, in UTC."""
    if since and until and since > until:
        raise Invalid("--since is later than --until, so no day would be included.")
    first = (since - _EPOCH).days * DAY if since else 0
    return first, ((until - _EPOCH).days + 1) * DAY if until else FOR_EVER
