"""`isthmus check --live`: what only starting or reaching an agent can show."""

from __future__ import annotations

import asyncio

from isthmus.gateway.agents.card import Card
from isthmus.gateway.config.problems import HomeError, Problem
from isthmus.gateway.errors import Stopped
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.home.live import Home
from isthmus.logs import start_logging
from isthmus.wiring.core import assembled

AT_ONCE = 4


async def check_live(home: Home) -> list[Problem]:
    """Gives no agent a task. Returns the warnings, or raises `HomeError` with every problem if one is an error."""
    start_logging(home, quiet=True)
    turns = asyncio.Semaphore(AT_ONCE)
    async with assembled(home, works=False, resident=False) as parts:
        found = await asyncio.gather(*(_problem(parts.gateway, card, turns) for card in home.catalog.cards.values()))
        problems = [*home.catalog.warnings, *filter(None, found), *await parts.gateway.remotes.problems()]
    if any(problem.severity == "error" for problem in problems):
        raise HomeError(problems)
    return problems


async def _problem(gateway: Gateway, card: Card, turns: asyncio.Semaphore) -> Problem | None:
    try:
        async with turns:
            await gateway.kinds[card.kind].probe(card)
    except Stopped as stop:
        return Problem(card.file, None, gateway.oversight.shown(str(stop).removeprefix(f"{card.file}: ")))
    return None
