"""Choosing the variables that hold servers' secrets, which all share the gateway's one environment."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping
from typing import NamedTuple

_REDACTED = re.compile("KEY|TOKEN|SECRET|PASSWORD")
"""Of the variables in `pass_env`, the gateway redacts the values of those with such a name."""


class Needed(NamedTuple):
    """A variable to set, and where in the server's entry its value is."""

    variable: str
    source: str


class Variables:
    """Hands out names for one server. No name is given to two different values."""

    def __init__(self, card: str, taken: Mapping[str, str | None]) -> None:
        """`taken` has the names that others use, each with its value where that is known."""
        self._prefix = _identifier(card)
        self.taken = dict(taken)
        self.needed: list[Needed] = []

    def own(self, name: str, value: str | None, source: str) -> str:
        """`name` itself if it is free, or holds this value already."""
        is_usable = re.fullmatch("[A-Z_][A-Z0-9_]*|[a-z_]+|[A-Za-z_][A-Za-z0-9_]{0,18}", name)
        if is_usable and self.taken.get(name, value) == value:
            return self._take(name, value, source)
        return self.new(name, value, source)

    def new(self, label: str, value: str | None, source: str) -> str:
        """A name made from the card's and from `label`."""
        base = f"{self._prefix}_{_identifier(label)}".rstrip("_")
        if not _REDACTED.search(base):
            base += "_SECRET"
        names = itertools.chain([base], (f"{base}_{number}" for number in itertools.count(2)))
        name = next(name for name in names if name not in self.taken or (value and self.taken[name] == value))
        return self._take(name, value, source)

    def _take(self, name: str, value: str | None, source: str) -> str:
        self.taken[name] = value
        if all(each.variable != name for each in self.needed):
            self.needed.append(Needed(name, source))
        return name


def _identifier(text: str) -> str:
    name = re.sub("[^A-Z0-9]+", "_", text.upper()).strip("_")
    return f"_{name}" if name[:1].isdigit() else name
