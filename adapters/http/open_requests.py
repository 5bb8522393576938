"""Requests in progress, and the one watcher that ends those whose credential has stopped being good."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

from isthmus.gateway.background import Shared, cancel_and_wait
from isthmus.gateway.errors import Refusal, Unauthenticated, Unavailable

log = logging.getLogger(__name__)
Check = Callable[[], Awaitable[object]]

INTERVAL = 0.4
PATIENCE = 30.0
"""Seconds for which requests that were let in outlast a database or an issuer that cannot be asked."""


@dataclass(slots=True)
class _Credential:
    """A credential in use, and the requests that rest on it."""

    check: Check
    good_at: float = field(default_factory=time.monotonic)
    open_requests: set[OpenRequest] = field(default_factory=set)


class OpenRequest:
    """One request. What runs inside its `deadline` is canceled by `end`."""

    __slots__ = ("_credentials", "_keys", "deadline", "refusal")

    def __init__(self, credentials: dict[Hashable, _Credential]) -> None:
        self._credentials = credentials
        self._keys: set[Hashable] = set()
        self.deadline = asyncio.timeout(None)
        self.refusal: Refusal | None = None

    def rests_on(self, key: Hashable, check: Check) -> None:
        """`check` raises `Unauthenticated` once the credential is no good. Requests with one `key` share it."""
        if key not in self._credentials:
            self._credentials[key] = _Credential(check)
        self._credentials[key].open_requests.add(self)
        self._keys.add(key)

    def end(self, refusal: Refusal) -> None:
        if self.refusal is None:
            self.refusal = refusal
            self.deadline.reschedule(0)

    def leave(self) -> None:
        for key in self._keys:
            open_requests = self._credentials[key].open_requests
            open_requests.remove(self)
            if not open_requests:
                del self._credentials[key]


class OpenRequests:
    """Its work grows with the credentials in use, not with the requests that use them."""

    def __init__(self) -> None:
        self._credentials: dict[Hashable, _Credential] = {}
        self._checks: Shared[None] = Shared()

    def begin(self) -> OpenRequest:
        return OpenRequest(self._credentials)

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        watcher = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            await cancel_and_wait(watcher, *self._checks.running.values())

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(INTERVAL)
            for key, credential in self._credentials.items():
                if time.monotonic() - credential.good_at > PATIENCE:
                    _end(credential, Unavailable("The credential of this request can no longer be checked."))
                else:
                    # Each in a task of its own, so that a slow issuer delays nobody else's revocation.
                    self._checks.start(key, partial(_recheck, credential))


async def _recheck(credential: _Credential) -> None:
    try:
        await credential.check()
        credential.good_at = time.monotonic()
    except Unauthenticated as refusal:
        _end(credential, refusal)
    except Unavailable as error:
        log.debug("A credential could not be checked again: %s", error)


def _end(credential: _Credential, refusal: Refusal) -> None:
    for request in credential.open_requests:
        request.end(refusal)
