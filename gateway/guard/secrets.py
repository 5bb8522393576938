"""The credentials that the gateway itself holds, so that they are redacted whatever their shape."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache

from gateway.agents.cards import A2ACard, ClaudeCard, McpCard
from gateway.agents.catalog import Catalog

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)


@lru_cache(maxsize=2)
def held_secrets(catalog: Catalog) -> tuple[str, ...]:
    return tuple(sorted({value for name in _variables(catalog) if name and (value := os.environ.get(name))}))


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
