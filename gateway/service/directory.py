"""Which agents a caller can see, and what each of them offers."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterable

from msgspec.structs import replace

from isthmus.gateway.agents.card import Card
from isthmus.gateway.agents.offers import Ability, Offer, fit_names, suspect_rule
from isthmus.gateway.errors import NotConnected, Stopped, UnknownAgent
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.jobs.services import Services
from isthmus.gateway.names import tool_of
from isthmus.gateway.offload import offload, offload_sized
from isthmus.gateway.policy.resolution import Guard
from isthmus.gateway.runner.kinds import KindRegistry

log = logging.getLogger(__name__)

TOOL_BYTES = 150
"""Handling one tool of a list is about as much work as screening this many bytes."""
LONGEST_AGENT = 256
"""A tool's name is kept as it was typed, in the ledger and the audit trail, where no erasure reaches it."""
ANYONE = Caller("")
"""Stands for the reader of a public card, when policies are resolved."""


class Directory:
    """Lists cards and tools, as far as a caller may see them."""

    def __init__(self, services: Services, kinds: KindRegistry) -> None:
        self._kinds = kinds
        self._services = services
        self._screened: dict[str, tuple[list[Ability], list[str | None]]] = {}

    def allows(self, caller: Caller, agent: str) -> bool:
        catalog = self._services.catalog
        card = catalog.card(agent) if len(agent) <= LONGEST_AGENT and agent.isprintable() else None
        if card is None or card.visibility == "internal" or catalog.policy(caller, (agent,)).denied:
            return False
        return caller.in_scope(agent) or (agent == card.name and caller.has_tool_of(agent))

    def card(self, caller: Caller | None, agent: str) -> Card:
        """The card, if `caller` may use it, or without a caller if it is public. Otherwise it looks nonexistent."""
        card = self._services.catalog.card(agent)
        if card is None or not (self.allows(caller, agent) if caller else card.visibility == "public"):
            raise UnknownAgent(agent)
        return card

    def cards(self, caller: Caller | None) -> list[Card]:
        cards = self._services.catalog.cards.values()
        return [card for card in cards if (self.allows(caller, card.name) if caller else card.visibility == "public")]

    async def abilities(self, caller: Caller | None, card: Card) -> list[Ability]:
        """A remote's tools or skills, as far as `caller` may see them. Raises `Stopped` if it cannot be reached."""
        guard = self._services.catalog.policy(caller or ANYONE, (card.name,)).guard
        abilities = [ability for ability, _ in await self._vetted(caller, card, guard)]
        if caller and card.has_tools:
            return [ability for ability in abilities if self.allows(caller, f"{card.name}.{ability.name}")]
        return abilities

    async def tools(self, caller: Caller) -> list[Offer]:
        """The tools for a caller. A server that is down is left out rather than waited for."""

        async def offers(card: Card) -> list[Offer]:
            try:
                found = await self.offers(caller, card.name, self._services.catalog.policy(caller, (card.name,)).guard)
            except NotConnected:
                return []
            except Stopped as down:
                log.warning("%s", down)
                return []
            return await offload_sized(
                len(found) * TOOL_BYTES, lambda: [each for each in found if self.allows(caller, each.agent)]
            )

        return _named(await asyncio.gather(*map(offers, self.cards(caller))))

    async def unconnected(self, caller: Caller) -> list[NotConnected]:
        """The servers whose tools will be known once the caller has connected an account."""

        async def lack_of(card: Card) -> NotConnected | None:
            try:
                await self._kinds[card.kind].abilities(card, caller)
            except Stopped as stop:
                return stop if isinstance(stop, NotConnected) and stop.url else None
            return None

        cards = [card for card in self.cards(caller) if card.has_tools and card.has_accounts]
        return [lack for lack in await asyncio.gather(*map(lack_of, cards)) if lack]

    async def tools_of(self, caller: Caller, agents: Iterable[str], guard: Guard) -> list[Offer]:
        """The tools for a model, from the names in its card. Raises `Stopped` if one cannot be had."""
        offers = _named([await self.offers(caller, agent, guard, patient=True) for agent in agents])
        return [replace(offer, ability=None) for offer in offers]  # They are stored with the model's task.

    async def offers(self, caller: Caller, agent: str, guard: Guard, *, patient: bool = False) -> list[Offer]:
        card = self._services.catalog.callee(agent)
        if not card.has_tools:
            return [Offer.of_card(card)]
        vetted = await self._vetted(caller, card, guard, patient)
        offers = await offload_sized(len(vetted) * TOOL_BYTES, lambda: [Offer.of_tool(card, *each) for each in vetted])
        if agent != card.name and not (offers := [offer for offer in offers if offer.agent == agent]):
            raise Stopped("error", f'"{card.name}" has no tool named "{tool_of(agent)}".')
        return offers

    async def _vetted(
        self, caller: Caller | None, card: Card, guard: Guard, patient: bool = False
    ) -> list[tuple[Ability, str | None]]:
        """A remote describes itself straight into a model's prompt, so its words are screened like any others."""
        abilities = await self._kinds[card.kind].abilities(card, caller, patient=patient)
        if guard.injection.value == "off":
            return [(ability, None) for ability in abilities]
        seen, rules = self._screened.get(card.name, (None, []))
        if seen != abilities:
            rules = await offload(abilities, lambda: [suspect_rule(ability) for ability in abilities])
            self._screened[card.name] = (abilities, rules)
            for ability, rule in zip(abilities, rules, strict=True):
                if rule:
                    log.warning(
                        'How "%s" describes %r looks like a prompt injection (%s).', card.name, ability.name, rule
                    )
        pairs = zip(abilities, rules, strict=True)
        return [(ability, rule) for ability, rule in pairs if not (rule and guard.injection.value == "block")]


def _named(groups: Iterable[list[Offer]]) -> list[Offer]:
    offers = {offer.agent: offer for group in groups for offer in group}
    return [replace(offers[agent], name=name) for agent, name in fit_names(offers).items()]
