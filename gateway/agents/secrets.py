"""The credentials that the gateway itself holds, so that they are redacted whatever their shape."""

import os
import re
from functools import lru_cache
from urllib.parse import unquote

from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.agents.credential import CardWithCredential
from isthmus.gateway.config.values import variables_in
from isthmus.gateway.models.providers import vendor_secrets

_PASSWORD_IN_ADDRESS = re.compile(r"(?:://[^:/@]*:(?=[^/@]*@)|[?&]password=)((?<=:)[^@]*|[^&]*)")
_AFTER_SCHEME = re.compile(r"[A-Za-z][\w-]* +(\S{8,})")
_COOKIE_VALUE = re.compile(r"""(?:^|;) *[\w.-]+="?([^;"\s=][^;"\s]{7,})""")
_WALLET_KEY = re.compile("(?:0x)?([0-9a-f]{64})", re.IGNORECASE)
_ORDINARY_WORDS = frozenset({"postgres", "password"})
"""A trial database's usual passwords. Redacting them would hide nothing, and spoil every answer that uses the word."""


@lru_cache(maxsize=2)
def held_secrets(catalog: Catalog) -> tuple[str, ...]:
    names = {"ISTHMUS_SECRET_KEY", "ISTHMUS_TOKEN", *variables_in(catalog.settings)}
    for card in catalog.cards.values():
        names |= card.secret_variables()
    values = {os.environ.get(name, "") for name in names} | vendor_secrets()
    values |= {piece for value in values for piece in (*_within_header(value), *_spellings(value))}
    return tuple(sorted(filter(None, values | (_database_passwords() - _ORDINARY_WORDS))))


@lru_cache(maxsize=2)
def cards_with_accounts(catalog: Catalog) -> list[CardWithCredential]:
    return [card for card in catalog.cards.values() if isinstance(card, CardWithCredential) and card.has_accounts]


def _database_passwords() -> set[str]:
    address = os.environ.get("ISTHMUS_DATABASE", "")
    return {os.environ.get("PGPASSWORD", ""), *map(unquote, _PASSWORD_IN_ADDRESS.findall(address))}


def _within_header(value: str) -> list[str]:
    """A remote that quotes `Token xyz` or `session=xyz` may quote only the `xyz`."""
    found = _AFTER_SCHEME.fullmatch(value.strip())
    return [found[1]] if found else _COOKIE_VALUE.findall(value)


def _spellings(value: str) -> list[str]:
    """A wallet's key is the same key with or without `0x`, and in either case."""
    found = _WALLET_KEY.fullmatch(value.strip())
    return [found[1], found[1].lower(), found[1].upper()] if found else []
