"""Serving A2A, and posting to its webhooks."""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

from isthmus.adapters.a2a.server.webhook_registry import WebhookRegistry
from isthmus.adapters.a2a.server.webhook_sender import WebhookSender
from isthmus.adapters.store.webhooks import WebhookRows
from isthmus.wiring.parts import Parts

if TYPE_CHECKING:
    from isthmus.adapters.http.site import Site


def site(parts: Parts) -> Site:
    from isthmus.adapters.a2a.server.operations import Operations
    from isthmus.adapters.a2a.server.profiles import Profiles
    from isthmus.adapters.a2a.server.routes import a2a_routes
    from isthmus.adapters.http.site import Site

    gateway = parts.gateway
    profiles = Profiles(gateway, parts.accounts.keys)
    registry = WebhookRegistry(gateway.services, WebhookRows(parts.database), parts.vault, parts.outbound)
    return Site(a2a_routes(gateway, Operations(gateway, profiles, registry), profiles), profiles.running)


def pushing(parts: Parts) -> AbstractAsyncContextManager[object]:
    return WebhookSender(parts.gateway.services, WebhookRows(parts.database), parts.vault, parts.outbound).running()
