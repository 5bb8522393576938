"""The part of `isthmus check --live` that reaches the providers of models. It spends nothing."""

from __future__ import annotations

import asyncio
from collections import defaultdict

from isthmus.gateway.config.problems import Problem, Severity, quoted
from isthmus.gateway.home.live import Home
from isthmus.gateway.home.tool_checks import document_of
from isthmus.gateway.kinds.model.card import ClaudeCard
from isthmus.gateway.models.model import Endpoint, ModelError
from isthmus.gateway.phrases import counted
from isthmus.wiring.models import Models

PROBE_SECONDS = 30


async def provider_problems(home: Home, models: Models) -> list[Problem]:
    """Cards that share a provider, a key and a model are tried once, and a fault is reported at the first of them."""
    sharing: dict[tuple[Endpoint, str], list[ClaudeCard]] = defaultdict(list)
    lacking: dict[str, list[ClaudeCard]] = defaultdict(list)
    for card in home.catalog.cards.values():
        if isinstance(card, ClaudeCard) and (access := card.access(home.catalog.settings)):
            if lack := access.missing():
                lacking[lack].append(card)
            else:
                sharing[access.endpoint(), card.model].append(card)
    faults = await asyncio.gather(*(_fault(models, endpoint, model) for endpoint, model in sharing))
    # A home whose model cards have no key still serves its other cards, as the starters do.
    found = [_at(home, cards, f"its provider was not tried: it {lack}", "warning") for lack, cards in lacking.items()]
    return found + [_at(home, cards, *fault) for cards, fault in zip(sharing.values(), faults, strict=True) if fault]


async def _fault(models: Models, endpoint: Endpoint, model: str) -> tuple[str, Severity] | None:
    provider = f"the provider of {quoted(model)}"
    try:
        async with asyncio.timeout(PROBE_SECONDS):
            doubt = await models.probe(endpoint, model)
    except TimeoutError:
        return f"{provider} did not answer within {PROBE_SECONDS} s.", "error"
    except ModelError as error:
        return f"{provider} cannot be used. {error}", "error"
    return (f"{provider} may not serve it. {doubt}", "warning") if doubt else None


def _at(home: Home, cards: list[ClaudeCard], message: str, severity: Severity) -> Problem:
    first, *others = cards
    if others:
        message += f" The same goes for {counted(len(others), 'other card')}: {', '.join(c.name for c in others)}."
    return document_of(home.path, first.file).problem(("model",), message, severity)
