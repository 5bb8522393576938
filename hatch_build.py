"""Copies the folders at the top of the repository into the wheel's one package."""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PLACES = {
    "gateway": "isthmus/gateway",
    "adapters": "isthmus/adapters",
    "cards": "isthmus/starters/cards",
    "policies": "isthmus/starters/policies",
    "isthmus.yaml": "isthmus/starters/isthmus.yaml",
    "tests/access.yaml": "isthmus/starters/tests/access.yaml",
}


class CopyFolders(BuildHookInterface):
    """Does what `force-include` would, except in an editable install, where the copies would hide the checkout."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":
            build_data["force_include"].update(PLACES)
