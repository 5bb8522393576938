"""The webhooks that callers register on their tasks."""

from __future__ import annotations

import asyncio
import socket
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from isthmus.adapters.a2a.wire.errors import Fault, ProtocolError
from isthmus.adapters.a2a.wire.requests import OLDER, PushConfig
from isthmus.adapters.http.addresses import AddressRule
from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.gateway.errors import Invalid
from isthmus.gateway.identity.vault import Vault
from isthmus.gateway.jobs.services import Services
from isthmus.gateway.storage.tasks import Change
from isthmus.gateway.storage.webhooks import MOST_WEBHOOKS, Webhook, WebhookStore, too_many
from isthmus.gateway.tasks.parts import digest
from isthmus.gateway.tasks.task import Task

_PURPOSE = "webhook"
_LOOK_UP_SECONDS = 2


def unsealed(vault: Vault, webhook: Webhook) -> PushConfig | None:
    """None if the home's key has changed since it was stored."""
    plain = vault.unseal(_PURPOSE, webhook.sealed)
    return None if plain is None else msgspec.json.decode(plain, type=PushConfig)


class WebhookRegistry:
    """Checks, seals and stores the webhooks of a task."""

    def __init__(self, services: Services, store: WebhookStore, vault: Vault, outbound: Outbound) -> None:
        self._services = services
        self._store = store
        self._vault = vault
        self._outbound = outbound

    async def check(self, config: PushConfig, task: Task | None = None) -> None:
        """Refuses a webhook that could not be posted to, or that `task` has no room for."""
        try:
            host = self._outbound.check(config.url, guarded=True).raw_host or ""
        except HttpError as error:
            raise Invalid(f"The webhook cannot be used. {error}") from None
        rule, addresses = AddressRule(self._services.catalog.settings.webhooks.allow_private), await _addresses(host)
        if addresses and not any(rule.permits(host, address) for address in addresses):
            cause = f"{host} is not a public address, and is not listed in webhooks.allow_private."
            raise Invalid(f"The webhook cannot be used. {cause}")
        if task and len({each.id for each in await self._store.of(task.id)} - {_id(task, config)}) >= MOST_WEBHOOKS:
            raise too_many()

    async def add(self, task: Task, config: PushConfig) -> PushConfig:
        """It starts one entry back, so a task that has just paused or ended is still reported."""
        webhook_id = _id(task, config)
        config = replace(config, id=webhook_id)
        if config not in await self.all(task):
            # The URL is sealed with the rest, since many a webhook's secret is its path.
            sealed = self._vault.seal(_PURPOSE, msgspec.json.encode(config))
            lane = digest(task.caller.name, urlsplit(config.url).netloc.lower())
            await self._store.put(Webhook(task.id, webhook_id, lane, sealed, task.seq - 1))
            # The store tells only other processes of a write, and this one has a sender too.
            self._services.stored(Change())
        return config

    async def all(self, task: Task) -> list[PushConfig]:
        return [config for each in await self._store.of(task.id) if (config := unsealed(self._vault, each))]

    async def get(self, task: Task, config_id: str | None) -> PushConfig:
        """Without an id, the one that was registered without an id, or else the first."""
        configs = {config.id: config for config in await self.all(task)}
        found = configs.get(config_id) if config_id else configs.get(task.id) or next(iter(configs.values()), None)
        if found is None:
            named = f' "{config_id}"' if config_id else ""
            raise ProtocolError(Fault.TASK_NOT_FOUND, f'Task "{task.alias or task.id}" has no webhook{named}.')
        return found

    async def remove(self, task: Task, config_id: str) -> None:
        await self._store.delete(task.id, config_id)


def _id(task: Task, config: PushConfig) -> str:
    """The same request gives the same id, so a retry adds nothing. Before 1.0, an unnamed webhook replaces the last."""
    return config.id or (task.id if config.protocol_version in OLDER else digest(config.url))


async def _addresses(host: str) -> list[str]:
    """Empty if the name does not resolve now. It may later, and every delivery checks the address that it dials."""
    try:
        async with asyncio.timeout(_LOOK_UP_SECONDS):
            found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return [str(each[4][0]) for each in found]
