"""Every version of a card that a task began with, so that an edit never changes a task under way."""

from pathlib import Path

from isthmus.gateway.agents.card import Card, CardClasses, load_card
from isthmus.gateway.clock import HOUR, now
from isthmus.gateway.errors import Stopped
from isthmus.gateway.storage.tasks import TaskStore


class CardVersions:
    """Stores cards by digest, and reads them back."""

    def __init__(self, store: TaskStore, home: Path, kinds: CardClasses) -> None:
        self._kinds = kinds
        self._home = home
        self._store = store
        self._kept: dict[str, Card] = {}
        self._stored_at: dict[str, int] = {}

    async def keep(self, card: Card) -> None:
        """Stores the card again now and then, which tells pruning that it is still in use."""
        if now() - self._stored_at.get(card.digest, 0) > HOUR:
            await self._store.keep_card(card.digest, card.stored())
            self._stored_at[card.digest] = now()
        self._kept[card.digest] = card

    async def card(self, digest: str) -> Card:
        if digest not in self._kept:
            stored = await self._store.card(digest)
            if stored is None:
                raise Stopped("error", "The card that this task began with is no longer stored.")
            self._kept[digest] = load_card(stored, self._home, self._kinds)
        return self._kept[digest]
