"""A target's address, as this process's environment gives it, and the channel that leads there."""

from __future__ import annotations

import asyncio
import os
from importlib.util import find_spec

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.notify.channel import Channel, Unusable
from isthmus.adapters.notify.webhook import Webhook
from isthmus.gateway.config.notify import NotifyTarget
from isthmus.gateway.hashing import short_hash


class Address:
    """Where one target's notices go."""

    def __init__(self, target: NotifyTarget) -> None:
        self._target = target
        self._url = os.environ.get(target.url_env, "").strip()

    @property
    def is_set(self) -> bool:
        return bool(self._url)

    @property
    def for_people(self) -> bool:
        return not self._url.lower().startswith(("http:", "https:"))

    @property
    def digest(self) -> str:
        return short_hash(self._url.encode(errors="replace"))

    async def channel(self, outbound: Outbound) -> Channel:
        """Raises `Unusable`."""
        variable = self._target.url_env
        if not self._url:
            raise Unusable(f"{variable} is not set. Put the address in it, in the gateway's environment.")
        if not self.for_people:
            return Webhook(self._target, self._url, outbound)
        if "://" not in self._url:
            raise Unusable(f"{variable} is not an address. It must start with https://, or the like of slack://.")
        if not find_spec("apprise"):
            raise Unusable(f'{variable} needs the extra "notify". Install Isthmus again with [notify] after its path.')
        return await asyncio.to_thread(self._service)

    def _service(self) -> Channel:
        from isthmus.adapters.notify.services import Service

        return Service(self._target.url_env, self._url)
