"""Writing a card for each server in Claude Desktop's file. No server is started or called."""

from __future__ import annotations

import itertools
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from isthmus.adapters.mcp.client.card import McpCard
from isthmus.adding.cards import check_free, fitted, read_back, tidy, write_card, written
from isthmus.adding.entries import Entry
from isthmus.adding.entry_keys import card_keys
from isthmus.adding.launchers import LAUNCHER_VARIABLES
from isthmus.adding.variables import Needed, Variables
from isthmus.client_config import ENTRY
from isthmus.gateway.config.values import variables_in
from isthmus.gateway.errors import Invalid
from isthmus.gateway.guard.screening import screen
from isthmus.gateway.hashing import short_hash
from isthmus.gateway.home.live import Home

_LONGEST_STEM = 44
"""Leaves room for a number."""
_SIGN_IN = "If this server has you sign in, add to its card: oauth: {grant: user}"


class Outcome(NamedTuple):
    """What became of one server."""

    server: str
    state: Literal["written", "present", "skipped", "failed"]
    detail: str
    """The card's file, or why there is none."""
    needed: tuple[Needed, ...] = ()
    note: str = ""


class DesktopImport:
    """Adds the servers of one file to a home. It never changes a card that is there."""

    def __init__(self, home: Home, servers: dict[str, object]) -> None:
        self._home = home
        self._servers = servers
        self._earlier = self._cards_from_earlier()
        self._taken = self._variables_in_use()

    def run(self) -> list[Outcome]:
        return [self._outcome(server, entry) for server, entry in self._servers.items()]

    def _outcome(self, server: str, entry: object) -> Outcome:
        try:
            return self._add(server, entry)
        except Invalid as fault:
            return Outcome(server, "failed", str(fault))
        except OSError as error:
            return Outcome(server, "failed", f"Its card could not be written: {error.strerror}.")

    def _add(self, server: str, raw: object) -> Outcome:
        if isinstance(raw, dict) and (raw.get("disabled") is True or raw.get("enabled") is False):
            return Outcome(server, "skipped", "It is disabled.")
        entry = Entry.read(raw)
        if server == ENTRY or entry.is_isthmus:
            return Outcome(server, "skipped", "It is Isthmus itself.")
        if card := self._earlier.get(server) or self._same_card(server, entry):
            needed = tuple(
                Needed(name, "") for name in sorted(variables_in(card)) if name.upper() not in LAUNCHER_VARIABLES
            )
            return Outcome(server, "present", card.file, needed)
        name = self._free_name(server)
        variables = Variables(name, self._taken)
        label = tidy(server)[:100]
        description = f"The tools of {'an MCP server' if screen(server) or not label else label}."
        keys = card_keys(entry, variables)
        path = write_card(self._home, name, _heading(server) + written(keys, description))
        self._taken = variables.taken
        note = _SIGN_IN if "url" in keys and not variables.needed else ""
        return Outcome(server, "written", f"cards/{path.name}", tuple(variables.needed), note)

    def _cards_from_earlier(self) -> dict[str, McpCard]:
        """They are known by their heading, so they may have been renamed and edited since."""
        found: dict[str, McpCard] = {}
        for card in self._home.catalog.cards.values():
            if isinstance(card, McpCard):
                text = (self._home.path / card.file).read_text(encoding="utf-8", errors="replace")
                found |= {server: card for server in self._servers if _heading(server) in text}
        return found

    def _same_card(self, server: str, entry: Entry) -> McpCard | None:
        """One of the server's name that leads to the same place, and was written some other way."""
        card = self._home.catalog.cards.get(_stem(server))
        if not isinstance(card, McpCard) or card in self._earlier.values():
            return None
        url = (entry.without_mcp_remote() or entry).url
        is_same = card.url == url if card.url else list(card.command or ()) == entry.command
        return card if is_same else None

    def _variables_in_use(self) -> dict[str, str | None]:
        cards = self._home.catalog.cards.values()
        used = variables_in(self._home.catalog.settings).union(*map(variables_in, cards))
        taken = {name: os.environ.get(name) for name in used}
        for server, card in self._earlier.items():
            with suppress(Invalid):
                env = Entry.read(self._servers[server]).env
                taken |= {name: env[name] for name in variables_in(card) if name in env}
        return taken

    def _free_name(self, server: str) -> str:
        stem = _stem(server)
        try:
            read_back(self._home, stem, written({"kind": "mcp", "command": ["server"]}, "A server."))
        except Invalid:
            stem = f"mcp-{stem}"[:_LONGEST_STEM].rstrip("-")  # The name is reserved.
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        return next(filter(self._is_free, names))

    def _is_free(self, name: str) -> bool:
        try:
            check_free(self._home, name)
        except Invalid:
            return False
        return not os.path.lexists(Path(self._home.path, "cards", f"{name}.yaml"))


def _stem(server: str) -> str:
    try:
        return fitted(server)[:_LONGEST_STEM].rstrip("-")
    except Invalid:
        return f"server-{short_hash(server.encode(errors='replace'), 6)}"


def _heading(server: str) -> str:
    name = json.dumps(server, ensure_ascii=not server.isprintable())
    return f"# From {name} in Claude Desktop. By this line, `isthmus add desktop` knows not to add it again.\n"
