"""A home's files: its catalog, checked, and the private folder for its state."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from isthmus.gateway.agents.card import Card
from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.config.settings import Settings
from isthmus.gateway.home.live import Home
from isthmus.gateway.home.loader import load_catalog, load_settings
from isthmus.gateway.models.prices import price_of
from isthmus.wiring.kinds import card_classes


def _unpriced(cards: Mapping[str, Card], settings: Settings) -> Iterator[tuple[str, str, str]]:
    for card in cards.values():
        if card.model_id and price_of(card.model_id, settings.prices) is None:
            fix = "Check the spelling, or add it to `prices` in isthmus.yaml."
            yield card.name, "model", f'"{card.model_id}" has no price, so its cost cannot be capped. {fix}'


def load_home(path: Path, *, settings_only: bool = False) -> Home:
    """Raises `HomeError`."""
    if settings_only:
        return Home(path, Catalog({}, settings=load_settings(path), kinds=card_classes()))
    return Home(path, load_catalog(path, card_classes(), [_unpriced]), [_unpriced])


def state_folder(home: Path) -> Path:
    folder = home / ".isthmus"
    if not folder.is_dir():
        folder.mkdir(mode=0o700, exist_ok=True)
        # Homes are often kept in git, and this must never go with them.
        (folder / ".gitignore").write_text("*\n")
    return folder
