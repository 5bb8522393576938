"""Ways to find a secret in text that may still be arriving. Each can say where a find might yet be under way."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from isthmus.gateway.guard.windows import WINDOW, found_in, starts

CONTEXT = 1
"""How many characters before a find can decide it."""


class Find(NamedTuple):
    """Where a finder matched."""

    start: int
    end: int
    secret: tuple[int, int] | None
    """The span to hide, or None if the find turned out to be a placeholder."""


@dataclass(frozen=True)
class Literal:
    """Finds one exact value."""

    kind: str
    value: str

    def occurs_in(self, text: str) -> bool:
        return self.value in text

    def occurs_in_long(self, text: str) -> bool:
        reach = WINDOW + len(self.value)
        return any(text.find(self.value, start, start + reach) >= 0 for start in starts(len(text)))

    def finds(self, text: str, start: int) -> Iterator[Find]:
        while (at := text.find(self.value, start)) >= 0:
            start = at + len(self.value)
            yield Find(at, start, (at, start))

    def undecided(self, text: str, start: int) -> int:
        """The first place from which more text could still make a find, or the text's end."""
        at = max(start, len(text) - len(self.value) + 1)
        while (at := text.find(self.value[0], at)) >= 0:
            if self.value.startswith(text[at:]):
                return at
            at += 1
        return len(text)


class Run(NamedTuple):
    """From `least` to `most` characters of one class."""

    characters: str
    least: int = 1
    most: int = 1


@dataclass(frozen=True)
class Shape:
    """A row of literals and bounded runs. Both its pattern and the pattern of its beginnings follow from that row."""

    kind: str
    secret: tuple[str | Run, ...]
    before: tuple[str | Run, ...] = ()
    after: tuple[str | Run, ...] = ()
    not_after: str = ""
    """A class of characters that may not come just ahead of the shape."""
    plausible: Callable[[str], bool] = bool

    @cached_property
    def occurs_in(self) -> Callable[[str], object]:
        return self._whole.search

    def occurs_in_long(self, text: str) -> bool:
        return any(found_in(text, self._whole, self._longest))

    def finds(self, text: str, start: int) -> Iterator[Find]:
        for found in found_in(text, self._whole, self._longest, start):
            secret = (found.start() if not self.before else found.start(1), found.end(1))
            yield Find(*found.span(), secret if self.plausible(text[slice(*secret)]) else None)

    def undecided(self, text: str, start: int) -> int:
        """The first place from which more text could still make or change a find, or the text's end."""
        found = self._beginning.search(text, max(start, len(text) - self._longest))
        return found.start() if found else len(text)

    @cached_property
    def _runs(self) -> list[Run]:
        return _runs((*self.before, *self.secret, *self.after))

    @cached_property
    def _longest(self) -> int:
        return sum(run.most for run in self._runs)

    @cached_property
    def _first(self) -> str:
        # Looking behind after the first character lets the search skip ahead to that character.
        return self._runs[0].characters + (f"(?<!{self.not_after}.)" if self.not_after else "")

    @cached_property
    def _whole(self) -> re.Pattern[str]:
        steps = [self._first, *map(_pattern, self._runs[1:])]
        opens, closes = max(1, len(_runs(self.before))), len(steps) - len(_runs(self.after))
        return re.compile("".join([*steps[:opens], "(", *steps[opens:closes], ")", *steps[closes:]]))

    @cached_property
    def _beginning(self) -> re.Pattern[str]:
        steps = (rf"(?:{_pattern(run)}|{run.characters}{{0,{max(0, run.least - 1)}}}\Z)" for run in self._runs[1:])
        return re.compile(self._first + "".join(steps) + r"\Z")


Finder = Literal | Shape


def _runs(row: tuple[str | Run, ...]) -> list[Run]:
    return [run for item in row for run in ([Run(re.escape(c)) for c in item] if isinstance(item, str) else [item])]


def _pattern(run: Run) -> str:
    return run.characters if run.least == run.most == 1 else f"{run.characters}{{{run.least},{run.most}}}"
