"""The ids that registries have given to the home's cards."""

import json

from isthmus.adapters.store.database import Database
from isthmus.adapters.store.facts import FactRows

_NAME = "registrations"

Entry = tuple[str, str, int]
"""A registry, a card's name and its id there."""


class RegistrationRows:
    """They are few and are read together, so they are kept as one fact."""

    def __init__(self, database: Database) -> None:
        self._facts = FactRows(database)

    async def all(self) -> list[Entry]:
        return _entries(await self._facts.get(_NAME))

    async def get(self, registry: str, card: str) -> int | None:
        return next((entry[2] for entry in await self.all() if entry[:2] == (registry, card)), None)

    async def put(self, registry: str, card: str, agent_id: int) -> None:
        """In a registry, a card has one id and an id has one card."""
        while True:
            old = await self._facts.get(_NAME)
            others = [
                (where, name, number)
                for where, name, number in _entries(old)
                if where != registry or (name != card and number != agent_id)
            ]
            if await self._facts.swap(_NAME, old, json.dumps(sorted([*others, (registry, card, agent_id)]))):
                return


def _entries(stored: str | None) -> list[Entry]:
    return [(registry, card, agent_id) for registry, card, agent_id in json.loads(stored or "[]")]
