"""Sending what `notify` asks for. What only a target needs is imported once there is one."""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import TYPE_CHECKING

from isthmus.adapters.notify.notifier import Notifier
from isthmus.adapters.store.facts import fact, note
from isthmus.adapters.store.notices import NoticeRows
from isthmus.gateway.config.notify import NotifyTarget
from isthmus.gateway.errors import Unavailable
from isthmus.wiring.parts import Parts

if TYPE_CHECKING:
    from isthmus.adapters.notify.letters import Letters
    from isthmus.adapters.notify.sender import Sender

USUAL_URL = "http://127.0.0.1:8700"


def letters(parts: Parts) -> Letters:
    from isthmus.adapters.notify.letters import Letters

    return Letters(parts.gateway, partial(_base_url, parts))


def notifying(parts: Parts, *, resident: bool) -> AbstractAsyncContextManager[None]:
    services, outbox = parts.gateway.services, NoticeRows(parts.database)

    def sender(target: NotifyTarget) -> Sender:
        from isthmus.adapters.notify.sender import Sender

        return Sender(target, services, outbox, parts.outbound, letters(parts))

    return Notifier(services, outbox, sender, resident=resident).running()


async def served_at(parts: Parts, url: str) -> None:
    """Without `public_url`, this is where the links in notifications lead, also those that a command sends."""
    parts.accounts.links.served_at = url
    with suppress(Unavailable):
        if parts.gateway.settings.notify and await fact(parts.database, "served_at") != url:
            await note(parts.database, "served_at", url)


async def _base_url(parts: Parts) -> str:
    return parts.accounts.links.own_url or await fact(parts.database, "served_at") or USUAL_URL
