"""A home's files: its catalog, checked, and the private folder for its state."""

from pathlib import Path

from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.home.live import Home
from isthmus.gateway.home.loader import load_catalog, load_settings
from isthmus.wiring.kinds import card_classes


def load_home(path: Path, *, settings_only: bool = False) -> Home:
    """Raises `HomeError`."""
    if settings_only:
        return Home(path, Catalog({}, settings=load_settings(path), kinds=card_classes(), settings_only=True))
    return Home(path, load_catalog(path, card_classes()))


def state_folder(home: Path) -> Path:
    folder = home / ".isthmus"
    if not folder.is_dir():
        folder.mkdir(mode=0o700, exist_ok=True)
        # Homes are often kept in git, and this must never go with them.
        (folder / ".gitignore").write_text("*\n")
    return folder
