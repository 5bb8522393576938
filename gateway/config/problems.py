"""What is wrong with a home's files, said so that the writer can fix it."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

Severity = Literal["error", "warning"]
Key = tuple[str | int, ...]
"""A place in a file, as the keys and list positions that lead to it."""
Finding = tuple[Key, str, Severity]


@dataclass(frozen=True, slots=True)
class Problem:
    """One error or warning, at a line of a file."""

    file: str
    """Relative to the home, with forward slashes."""
    line: int | None
    message: str
    severity: Severity = "error"

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        text = f"{place}: {'warning: ' if self.severity == 'warning' else ''}{self.message}"
        # Names come from files, and must not be able to start a line or steer a terminal.
        return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


class HomeError(Exception):
    """The home cannot be served. `problems` has every error, and the warnings too."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__("\n".join(map(str, self.problems)))


def quoted(name: object) -> str:
    text = str(name)
    return f'"{text}"' if len(text) <= 60 else f'"{text[:57]}..."'


def suggestion(word: str, known: Iterable[str]) -> str:
    """` Did you mean "x"?`, or nothing if no known word is near."""
    folded = {name.lower(): name for name in known}
    word = word[:100].lower()
    near = get_close_matches(word, folded, n=1) or [name for name in folded if len(word) > 2 and word in name]
    return f" Did you mean {quoted(folded[near[0]])}?" if near else ""
