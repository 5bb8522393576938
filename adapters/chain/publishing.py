"""Putting a card in the registry. Its file goes on the chain itself, as a `data:` URI, so nothing has to host it."""

from __future__ import annotations

import base64
from typing import NamedTuple, Protocol

from isthmus.adapters.chain.registry import Registry
from isthmus.adapters.chain.transactions import Sender
from isthmus.gateway.agents.card import Card
from isthmus.gateway.errors import Invalid, Unknown
from isthmus.gateway.json import Json, encode

TYPE = "https://eips.ethereum.org/EIPS/eip-8004#registration-v1"


class Ids(Protocol):
    """The ids of a home's cards."""

    async def get(self, registry: str, card: str) -> int | None: ...

    async def put(self, registry: str, card: str, agent_id: int) -> None: ...


class Published(NamedTuple):
    """A card's entry, as it now stands."""

    registry: str
    agent_id: int
    changed: bool
    file: dict[str, Json]

    @property
    def full_id(self) -> str:
        return f"{self.registry}:{self.agent_id}"


class Publisher:
    """Publishes a home's cards in one registry, as one wallet."""

    def __init__(self, registry: Registry, sender: Sender, ids: Ids) -> None:
        self._registry = registry
        self._sender = sender
        self._ids = ids

    async def publish(self, card: Card, services: list[Json], chosen: int | None, new: bool) -> Published:
        """Updates the id that is `chosen`, or else the card's own. It mints one if there is none, or with `new`."""
        registry = self._registry
        minting = f"register {card.name} in {registry.name}"
        agent_id = await self._ids.get(registry.name, card.name) if chosen is None else chosen
        if agent_id is None or new:
            agent_id = await registry.register(self._sender, minting)
        else:
            await self._check_owned(agent_id)
        await self._ids.put(registry.name, card.name, agent_id)
        file = _described(card, services) | {"registrations": [{"agentId": agent_id, "agentRegistry": registry.name}]}
        uri = f"data:application/json;base64,{base64.b64encode(encode(file)).decode()}"
        changed = await registry.set_uri(self._sender, agent_id, uri)
        await self._sender.forget(minting)
        return Published(registry.name, agent_id, changed, file)

    async def _check_owned(self, agent_id: int) -> None:
        advice = "Give another with --id, or mint one with --new."
        try:
            owner = await self._registry.owner(agent_id)
        except Unknown as unknown:
            raise Unknown(f"{unknown} {advice}") from None
        if owner != self._sender.address:
            raise Invalid(f"The id {agent_id} belongs to {owner}, not to this wallet, {self._sender.address}. {advice}")


def _described(card: Card, services: list[Json]) -> dict[str, Json]:
    public = card.visibility == "public"
    return {
        "type": TYPE,
        "name": card.name,
        "description": card.description if public else "An agent that describes itself to callers who have a token.",
        "services": services,
        "x402Support": card.sell is not None,
        "active": True,
    }
