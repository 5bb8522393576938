"""Naming, checking and writing a new card."""

from __future__ import annotations

import io
import re
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from isthmus.gateway.agents.card import Card
from isthmus.gateway.config.problems import Problem
from isthmus.gateway.errors import Invalid
from isthmus.gateway.guard.screening import screen
from isthmus.gateway.home.document import parse
from isthmus.gateway.home.live import Home
from isthmus.gateway.home.text import Unreadable
from isthmus.gateway.home.validation import validate

LONGEST_DESCRIPTION = 1000
_LONGEST_NAME = 48


class Added(NamedTuple):
    """The card that was written, and what to tell the operator about it."""

    path: Path
    summary: str
    warnings: list[str]


def written(keys: dict[str, Any], description: str) -> str:
    """Each value is quoted, so that whatever it holds stays text."""
    document: dict[str, Any] = {"kind": keys["kind"]}
    for key, value in {"description": description, **keys}.items():
        document.setdefault(key, _quoted(value))
    yaml, text = YAML(), io.StringIO()
    yaml.width = 10 * LONGEST_DESCRIPTION
    yaml.indent(sequence=4, offset=2)
    yaml.dump(document, text)
    return text.getvalue()


def _quoted(value: Any) -> Any:
    if isinstance(value, dict):
        return {_quoted(key): _quoted(each) for key, each in value.items()}
    return list(map(_quoted, value)) if isinstance(value, list) else DoubleQuotedScalarString(value)


def read_back(home: Home, name: str, text: str) -> Card:
    """The card as `isthmus check` will read it."""
    problems: list[Problem] = []
    try:
        document = parse(f"cards/{name}.yaml", text.encode(errors="surrogateescape"))
    except Unreadable as fault:
        raise Invalid(f"That would not make a valid card: {fault}") from None
    kinds = home.catalog.kinds
    given = {"name": name, "file": document.file, "directory": home.path.absolute() / "cards"}
    if (card := validate(kinds[document.data["kind"]], document, given, problems, kinds)) is None:
        raise Invalid("\n".join(f"That would not make a valid card: {problem.message}" for problem in problems))
    return card


def check_free(home: Home, name: str) -> None:
    for card in home.catalog.cards.values():
        if name in (card.name, Path(card.file).stem):
            raise Invalid(f'{card.file} already has the name "{name}". Choose another with --name.')


def fitted(name: str) -> str:
    letters = "".join(each for each in unicodedata.normalize("NFKD", name[:500]) if not unicodedata.combining(each))
    plain = re.sub(r"[^a-z0-9]+", "-", letters.lower()).strip("-")[:_LONGEST_NAME].rstrip("-")
    if not plain or screen(name) or screen(plain.replace("-", " ")):
        raise Invalid("It gives no name that a card can have. Choose one with --name.")
    return plain


def tidy(text: str) -> str:
    """One line of what the operator can see, since they are to vouch for it."""
    line = "".join(filter(str.isprintable, " ".join(text.split())))
    return (line if len(line) <= LONGEST_DESCRIPTION else line[: LONGEST_DESCRIPTION - 1] + "…").strip()


def write_card(home: Home, name: str, text: str) -> Path:
    path = home.path / read_back(home, name, text).file
    path.parent.mkdir(exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    return path
