"""The credentials that the gateway itself holds, so that they are redacted whatever their shape."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import unquote

from isthmus.gateway.agents.cards import A2ACard, ClaudeCard, McpCard
from isthmus.gateway.agents.catalog import Catalog

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_PASSWORD_IN_ADDRESS = re.compile(r"(?:://[^:/@]*:(?=[^/@]*@)|[?&]password=)((?<=:)[^@]*|[^&]*)")
_ORDINARY_WORDS = frozenset({"postgres", "password"})
"""A trial database's usual passwords. Redacting them would hide nothing, and spoil every answer that uses the word."""


@lru_cache(maxsize=2)
def held_secrets(catalog: Catalog) -> tuple[str, ...]:
    values = {os.environ.get(name, "") for name in _variables(catalog) if name}
    return tuple(sorted(filter(None, values | (_database_passwords() - _ORDINARY_WORDS))))


def _database_passwords() -> set[str]:
    address = os.environ.get("ISTHMUS_DATABASE", "")
    return {os.environ.get("PGPASSWORD", ""), *map(unquote, _PASSWORD_IN_ADDRESS.findall(address))}


def _variables(catalog: Catalog) -> Iterator[str | None]:
    yield from ("ISTHMUS_SECRET_KEY", "ISTHMUS_TOKEN")
    yield from (issuer.client_secret_env for issuer in catalog.settings.auth.issuers)
    for card in catalog.cards.values():
        if isinstance(card, ClaudeCard):
            yield card.api_key_env
        elif isinstance(card, A2ACard | McpCard):
            yield card.oauth.client_secret_env if card.oauth else card.token_env
        if isinstance(card, McpCard):
            yield from filter(_SECRET_NAME.search, card.pass_env)
