"""Name look-ups that give only permitted addresses, so that what is checked is what is dialled."""

import socket

from aiohttp import ThreadedResolver
from aiohttp.abc import ResolveResult

from isthmus.adapters.http.addresses import AddressRule


class NotPermitted(OSError):
    """None of a name's addresses may be dialled."""


class GuardedResolver(ThreadedResolver):
    """The resolver for requests to addresses that a caller chose."""

    def __init__(self, rule: AddressRule) -> None:
        super().__init__()
        self._rule = rule

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await super().resolve(host, port, family)
        if permitted := [each for each in found if self._rule.permits(host, each["host"])]:
            return permitted
        raise NotPermitted
