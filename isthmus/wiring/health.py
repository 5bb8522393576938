"""Whether a server is fit to serve: its health routes, and a check of its secret key."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from isthmus.adapters.http.health import health_routes
from isthmus.adapters.http.site import Site
from isthmus.adapters.store.facts import fact, note
from isthmus.adapters.store.readiness import Readiness
from isthmus.gateway.errors import Unavailable
from isthmus.gateway.identity.vault import VARIABLE
from isthmus.wiring.parts import Parts

log = logging.getLogger(__name__)


def site(parts: Parts) -> Site:
    return Site(health_routes(parts.gateway, Readiness(parts.database).problem), lambda: _key_compared(parts))


@asynccontextmanager
async def _key_compared(parts: Parts) -> AsyncIterator[None]:
    """It only warns, since a key may have been lost or changed on purpose."""
    own = parts.vault.derive("fingerprint").hex()[:16]
    with suppress(Unavailable):
        if (last := await fact(parts.database, "key")) != own:
            await note(parts.database, "key", own)
            if last is not None:
                log.warning(
                    "This server's secret key is not that of the last one to start on this database, so neither can "
                    "read the sign-ins and webhooks that the other stores. Set %s to the same value on every replica.",
                    VARIABLE,
                )
    yield
