"""What this process has learned of its remotes: which are down, and which lack a tool that the home names."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from isthmus.gateway.agents.card import Card
from isthmus.gateway.agents.offers import Ability
from isthmus.gateway.audit.records import Record
from isthmus.gateway.clock import SECOND, now
from isthmus.gateway.config.problems import Problem
from isthmus.gateway.errors import Stopped, Unreachable
from isthmus.gateway.home.tool_checks import ToolProblem, check_tools
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.jobs.outages import cause_of
from isthmus.gateway.jobs.services import Services
from isthmus.gateway.runner.kinds import KindRegistry

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Listing:
    """The tools of a server, as one version of its card reached it."""

    digest: str
    tools: dict[str, Ability]


class RemoteWatch:
    """The `RemoteObserver` of every kind. The console and `isthmus check --live` ask it how a remote is."""

    def __init__(self, services: Services, kinds: KindRegistry, *, announces: bool) -> None:
        """One that `announces` logs and records what it finds, for a process that has nobody to ask it."""
        self._services = services
        self._kinds = kinds
        self._announces = announces
        self._listings: dict[str, _Listing] = {}
        self._logged: set[Problem] = set()
        self._recorded_at: dict[str, int] = {}
        for kind in kinds.values():
            kind.observer = self
        services.home.on_reload(lambda _: self._announce_problems())

    async def failure(self, card: Card, caller: Caller | None) -> Stopped | None:
        """Asks the remote now. Returns why it is down, or `NotConnected` if `caller` has no account to ask it with."""
        try:
            await self._kinds[card.kind].reach(card, caller)
        except Stopped as stop:
            return stop
        return None

    async def problems(self, card: Card | None = None) -> list[Problem]:
        """Each place that names a tool which its server lacks, as far as servers have been reached.

        With `card`: those in its file, and those about its tools. They quote policies, so they are for admins.
        """
        return [
            each.problem
            for each in await self._tool_problems()
            if card is None or card.name in each.servers or card.file == each.problem.file
        ]

    def listed(self, card: Card, tools: Sequence[Ability]) -> None:
        if not self._is_current(card):
            return
        known = self._listings.get(card.name)
        # Each account may be offered other tools, so all that any of them has been offered count.
        earlier = known.tools if known and known.digest == card.digest and card.has_accounts else {}
        listing = _Listing(card.digest, earlier | {tool.name: tool for tool in tools})
        if listing != known:
            self._listings[card.name] = listing
            self._announce_problems()

    def down(self, card: Card, outage: Unreachable) -> None:
        catalog = self._services.catalog
        wanted = self._announces and catalog.settings.notify and self._is_current(card)
        if wanted and now() - self._recorded_at.get(card.name, 0) > SECOND:
            self._recorded_at[card.name] = now()
            self._services.audit(Record("remote_down", agent=card.name, detail={"cause": cause_of(outage, catalog)}))

    def _is_current(self, card: Card) -> bool:
        current = self._services.catalog.card(card.name)
        return current is not None and current.digest == card.digest

    async def _tool_problems(self) -> list[ToolProblem]:
        catalog = self._services.catalog
        served = {
            name: list(listing.tools.values())
            for name, listing in self._listings.items()
            if name in catalog.cards and catalog.cards[name].digest == listing.digest
        }
        return await asyncio.to_thread(
            check_tools, self._services.home.path, catalog, served, lambda card: self._kinds[card.kind].named(card)
        )

    def _announce_problems(self) -> None:
        async def log_new_ones() -> None:
            problems = await self.problems()
            for problem in problems:
                if problem not in self._logged:
                    log.warning("%s", problem)
            self._logged = set(problems)

        if self._announces and self._listings:
            self._services.in_background(log_new_ones())
