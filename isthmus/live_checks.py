"""`isthmus check --live`: what only starting or reaching an agent can show."""

from __future__ import annotations

import asyncio

from isthmus.adapters.notify.trials import check_target
from isthmus.adapters.store.notices import NoticeRows
from isthmus.gateway.agents.card import Card
from isthmus.gateway.config.problems import HomeError, Problem
from isthmus.gateway.errors import Stopped
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.home.listing import list_home
from isthmus.gateway.home.live import Home
from isthmus.gateway.home.tool_checks import document_of
from isthmus.logs import start_logging
from isthmus.provider_checks import provider_problems
from isthmus.wiring.core import assembled
from isthmus.wiring.notifications import letters
from isthmus.wiring.parts import Parts

AT_ONCE = 4


async def check_live(home: Home, *, trial: bool = False) -> list[Problem]:
    """Gives no agent a task. Returns the warnings, or raises `HomeError` with every problem if one is an error.

    With `trial`, each target of `notify` is sent a notification.
    """
    start_logging(home, quiet=True)
    turns = asyncio.Semaphore(AT_ONCE)
    async with assembled(home, works=False, resident=False) as parts:
        found = await asyncio.gather(
            *(_problem(parts.gateway, card, turns) for card in home.catalog.cards.values()),
            *(_target_problem(parts, at, trial) for at in range(len(home.catalog.settings.notify))),
        )
        found += await provider_problems(home, parts.models)
        problems = [*home.catalog.warnings, *filter(None, found), *await parts.gateway.remotes.problems()]
    if any(problem.severity == "error" for problem in problems):
        raise HomeError(problems)
    return problems


async def _target_problem(parts: Parts, at: int, trial: bool) -> Problem | None:
    home, target = parts.gateway.home, parts.gateway.settings.notify[at]
    fault = await check_target(target, NoticeRows(parts.database), parts.outbound, letters(parts), trial=trial)
    return fault and document_of(home.path, list_home(home.path).settings[0]).problem(("notify", at), *fault)


async def _problem(gateway: Gateway, card: Card, turns: asyncio.Semaphore) -> Problem | None:
    try:
        async with turns:
            await gateway.kinds[card.kind].probe(card)
    except Stopped as stop:
        return Problem(card.file, None, gateway.oversight.shown(str(stop).removeprefix(f"{card.file}: ")))
    return None
