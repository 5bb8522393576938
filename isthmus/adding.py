"""Asking a remote who it is, and writing the card for it."""

from __future__ import annotations

import io
import re
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from isthmus.adapters.a2a.client.card import A2ACard
from isthmus.adapters.a2a.client.kind import A2AKind
from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.credentials import Credentials
from isthmus.adapters.mcp.client.card import McpCard
from isthmus.adapters.mcp.client.kind import McpKind
from isthmus.gateway.agents.card import Card
from isthmus.gateway.config.problems import Problem
from isthmus.gateway.errors import Invalid, Stopped, Unavailable
from isthmus.gateway.guard.screening import screen
from isthmus.gateway.home.document import parse
from isthmus.gateway.home.live import Home
from isthmus.gateway.home.text import Unreadable
from isthmus.gateway.home.validation import validate
from isthmus.gateway.phrases import counted

PATIENCE_SECONDS = 30
LONGEST_DESCRIPTION = 1000
_LONGEST_NAME = 48


class Added(NamedTuple):
    """The card that was written, and what to tell the operator about it."""

    path: Path
    summary: str
    warnings: list[str]


class _Introduction(NamedTuple):
    """What a remote says about itself."""

    name: str
    description: str
    abilities: list[str]
    elsewhere: tuple[str, ...] = ()


async def add_card(home: Home, name: str | None, description: str | None, keys: dict[str, Any]) -> Added:
    """Raises `Invalid` or `Unavailable`, and then has written nothing."""
    if name is not None:
        _check_free(home, name)
    stock = "A remote A2A agent." if keys["kind"] == "a2a" else "The tools of an MCP server."
    draft = _read_back(home, name or "remote", _written(keys, description or stock))
    told, warnings = await _introduction(home, draft), []
    if told.elsewhere:
        warnings.append(
            f"The Agent Card that was found ({_tidy(told.name)[:100]}) points to {told.elsewhere[0]}, which will not "
            "be called. Check that it is the agent you mean, and if calls fail, name its endpoint."
        )
    if description is None:
        description = _tidy(told.description)
        # The operator's cards are trusted, and this text goes into the prompt of every model that is offered the tool.
        if rule := screen(told.description) or screen(description):
            warnings.append(f"Its description of itself was left out: it looks like a prompt injection ({rule}).")
            description = ""
    if not description:
        warnings.append("Say in the card's description what it does: models and people choose it by that text.")
    if name is None:
        _check_free(home, name := _fitted(told.name))
    text = _written(keys, description or stock)
    path = home.path / _read_back(home, name, text).file
    path.parent.mkdir(exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    noun = "skill" if keys["kind"] == "a2a" else "tool"
    names = _tidy(", ".join(told.abilities))
    return Added(path, f"{counted(len(told.abilities), noun)}{names and f': {names}'}", warnings)


async def _introduction(home: Home, card: Card) -> _Introduction:
    outbound = Outbound()
    credentials = Credentials(outbound)
    a2a, mcp = A2AKind(home, outbound, credentials), McpKind(home, credentials)
    try:
        if isinstance(card, A2ACard):
            found = await a2a.describe(card, PATIENCE_SECONDS)
            return _Introduction(found.name, found.description, [skill.id for skill in found.skills], found.elsewhere)
        assert isinstance(card, McpCard)
        about = await mcp.about(card)
        tools = [tool.name for tool in about.tools]
        names = ", ".join(tools)
        said = about.instructions or (names and f"The tools of {about.title or about.name or 'a server'}: {names}.")
        return _Introduction(about.name or "", said, tools)
    except Stopped as stop:
        raise Unavailable(f"{stop}\nNo card was written.") from None
    finally:
        await a2a.close()
        await mcp.close()
        await outbound.close()


def _written(keys: dict[str, Any], description: str) -> str:
    """Each value is quoted, so that whatever it holds stays text."""
    document: dict[str, Any] = {"kind": keys["kind"]}
    for key, value in {"description": description, **keys}.items():
        quote = DoubleQuotedScalarString
        document.setdefault(key, list(map(quote, value)) if isinstance(value, list) else quote(value))
    yaml, text = YAML(), io.StringIO()
    yaml.width = 10 * LONGEST_DESCRIPTION
    yaml.indent(sequence=4, offset=2)
    yaml.dump(document, text)
    return text.getvalue()


def _read_back(home: Home, name: str, text: str) -> Card:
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


def _check_free(home: Home, name: str) -> None:
    for card in home.catalog.cards.values():
        if name in (card.name, Path(card.file).stem):
            raise Invalid(f'{card.file} already has the name "{name}". Choose another with --name.')


def _fitted(name: str) -> str:
    letters = "".join(each for each in unicodedata.normalize("NFKD", name[:500]) if not unicodedata.combining(each))
    fitted = re.sub(r"[^a-z0-9]+", "-", letters.lower()).strip("-")[:_LONGEST_NAME].rstrip("-")
    if not fitted or screen(name) or screen(fitted.replace("-", " ")):
        raise Invalid("The remote gives no name that a card can have. Choose one with --name.")
    return fitted


def _tidy(text: str) -> str:
    """One line of what the operator can see, since they are to vouch for it."""
    line = "".join(filter(str.isprintable, " ".join(text.split())))
    return (line if len(line) <= LONGEST_DESCRIPTION else line[: LONGEST_DESCRIPTION - 1] + "…").strip()
