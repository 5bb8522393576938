"""The model endpoint on a port of this process's own, since that of `isthmus serve` may lead to another worker."""

from __future__ import annotations

from collections.abc import Callable

from starlette.types import ASGIApp

from isthmus.adapters.http.loopback import LoopbackServer
from isthmus.adapters.proxy.keys import LocalKeys
from isthmus.gateway.models.local_endpoint import LocalKey


class Loopback(LoopbackServer):
    """The core's `LocalEndpoint`, for the agents that this process runs itself."""

    def __init__(self, application: Callable[[LocalKeys], ASGIApp]) -> None:
        self._keys = LocalKeys()
        super().__init__(lambda: application(self._keys))

    def issue(self) -> LocalKey:
        return self._keys.issue()

    def revoke(self, key: LocalKey) -> None:
        self._keys.revoke(key)
