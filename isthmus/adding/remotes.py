"""Asking a remote who it is, and writing the card for it."""

from __future__ import annotations

from typing import Any, NamedTuple
from urllib.parse import urlsplit

from isthmus.adapters.a2a.client.card import A2ACard
from isthmus.adapters.a2a.client.kind import A2AKind
from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.credentials import Credentials
from isthmus.adapters.mcp.client.card import McpCard
from isthmus.adapters.mcp.client.kind import McpKind
from isthmus.adapters.oauth.accounts.discovery import asks_to_sign_in
from isthmus.adapters.process.children import Children
from isthmus.adding.cards import Added, check_free, fitted, read_back, tidy, write_card, written
from isthmus.gateway.agents.card import Card
from isthmus.gateway.errors import Stopped, Unavailable
from isthmus.gateway.guard.screening import screen
from isthmus.gateway.home.live import Home
from isthmus.gateway.phrases import counted

PATIENCE_SECONDS = 30


class _Introduction(NamedTuple):
    """What a remote says about itself."""

    name: str
    description: str
    abilities: list[str]
    elsewhere: tuple[str, ...] = ()
    signs_in: bool = False
    """It says nothing more until somebody has connected an account."""


async def add_card(home: Home, name: str | None, description: str | None, keys: dict[str, Any]) -> Added:
    """Raises `Invalid` or `Unavailable`, and then has written nothing."""
    if name is not None:
        check_free(home, name)
    stock = "A remote A2A agent." if keys["kind"] == "a2a" else "The tools of an MCP server."
    draft = read_back(home, name or "remote", written(keys, description or stock))
    told, warnings = await _introduction(home, draft), []
    if told.signs_in:
        keys = keys | {"oauth": {"grant": "user"}}
    if told.elsewhere:
        warnings.append(
            f"The Agent Card that was found ({tidy(told.name)[:100]}) points to {told.elsewhere[0]}, which will not "
            "be called. Check that it is the agent you mean, and if calls fail, name its endpoint."
        )
    if description is None:
        description = tidy(told.description)
        # The operator's cards are trusted, and this text goes into the prompt of every model that is offered the tool.
        if rule := screen(told.description) or screen(description):
            warnings.append(f"Its description of itself was left out: it looks like a prompt injection ({rule}).")
            description = ""
    if not description:
        warnings.append("Say in the card's description what it does: models and people choose it by that text.")
    if name is None:
        check_free(home, name := fitted(told.name))
    path = write_card(home, name, written(keys, description or stock))
    if told.signs_in:
        return Added(path, f"each caller signs in there. To do so here: isthmus accounts connect {name}", warnings)
    noun = "skill" if keys["kind"] == "a2a" else "tool"
    names = tidy(", ".join(told.abilities))
    return Added(path, f"{counted(len(told.abilities), noun)}{names and f': {names}'}", warnings)


async def _introduction(home: Home, card: Card) -> _Introduction:
    assert isinstance(card, A2ACard | McpCard)
    outbound = Outbound()
    credentials = Credentials(outbound)
    children = Children()
    a2a, mcp = A2AKind(home, credentials), McpKind(home, credentials, children)
    try:
        if isinstance(card, A2ACard):
            found = await a2a.describe(card, PATIENCE_SECONDS)
            return _Introduction(found.name, found.description, [skill.id for skill in found.skills], found.elsewhere)
        about = await mcp.about(card)
        tools = [tool.name for tool in about.tools]
        names = ", ".join(tools)
        said = about.instructions or (names and f"The tools of {about.title or about.name or 'a server'}: {names}.")
        return _Introduction(about.name or "", said, tools)
    except Stopped as stop:
        uncredentialed = card.url and not card.secret_variables()
        if isinstance(card, McpCard) and uncredentialed and await asks_to_sign_in(outbound, card):
            return _Introduction(urlsplit(card.url or "").hostname or "", "", [], signs_in=True)
        raise Unavailable(f"{stop}\nNo card was written.") from None
    finally:
        await a2a.close()
        await mcp.close()
        await children.close()
        await outbound.close()
