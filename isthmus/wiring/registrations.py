"""Vouching for the cards that were published in a registry. It reads the database, and never a chain."""

from isthmus.adapters.http.registrations import registrations_route
from isthmus.adapters.http.site import Site
from isthmus.adapters.store.registrations import RegistrationRows
from isthmus.wiring.parts import Parts


def site(parts: Parts) -> Site:
    rows = RegistrationRows(parts.database)

    async def entries() -> list[tuple[str, int]]:
        served = {name for name, card in parts.gateway.catalog.cards.items() if card.visibility != "internal"}
        return [(registry, agent_id) for registry, card, agent_id in await rows.all() if card in served]

    return Site([registrations_route(entries)])
