"""The core, put together: the one object that adapters are handed."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.background import cancel_and_wait
from isthmus.gateway.config.settings import Settings
from isthmus.gateway.identity.callers import LOCAL, Caller
from isthmus.gateway.identity.tokens import Tokens
from isthmus.gateway.jobs.services import Services
from isthmus.gateway.policy.spend import SpendReports
from isthmus.gateway.runner.kinds import KindRegistry
from isthmus.gateway.runner.scheduler import Scheduler
from isthmus.gateway.service.approvals import Approvals
from isthmus.gateway.service.directory import Directory
from isthmus.gateway.service.oversight import Oversight
from isthmus.gateway.service.tasks import TaskService


class Gateway:
    """The services that protocols call, and the background work behind them."""

    def __init__(
        self,
        services: Services,
        kinds: KindRegistry,
        directory: Directory,
        scheduler: Scheduler,
        tokens: Tokens,
        reports: SpendReports,
    ) -> None:
        self.services = services
        self.kinds = kinds
        self.home = services.home
        self.directory = directory
        self.scheduler = scheduler
        self.tokens = tokens
        self.wound_down = asyncio.Event()
        self.tasks = TaskService(services, kinds, directory, scheduler)
        self.oversight = Oversight(services, self.tasks, reports)
        self.approvals = Approvals(services.store, scheduler)

    @property
    def catalog(self) -> Catalog:
        return self.home.catalog

    @property
    def settings(self) -> Settings:
        return self.home.catalog.settings

    @property
    def local_caller(self) -> Caller:
        return Caller(LOCAL, tuple(self.settings.auth.local_groups))

    async def wind_down(self) -> None:
        """Stops intake, hands over every run and ends every watch. A server calls it before it waits for requests."""
        await self.scheduler.hand_over()
        self.services.feeds.close()
        self.wound_down.set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Gateway]:
        background = [asyncio.create_task(self.scheduler.keep()), asyncio.create_task(self.home.watch())]
        try:
            yield self
        finally:
            await self.wind_down()
            await cancel_and_wait(*background)
            await self.services.finish_background(timeout=3)
            await asyncio.gather(*(kind.close() for kind in self.kinds.values()))
