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
from isthmus.gateway.service.account_waits import AccountWaits
from isthmus.gateway.service.approvals import Approvals
from isthmus.gateway.service.directory import Directory
from isthmus.gateway.service.model_calls import ModelCalls
from isthmus.gateway.service.oversight import Oversight
from isthmus.gateway.service.remotes import RemoteWatch
from isthmus.gateway.service.tasks import TaskService
from isthmus.gateway.storage.listing import Logs

PROMPTLY = 1.0
"""Seconds of grace in a process whose user waits for it to end."""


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
        logs: Logs,
    ) -> None:
        self.services = services
        self.kinds = kinds
        self.home = services.home
        self.directory = directory
        self.scheduler = scheduler
        self.tokens = tokens
        self.wound_down = asyncio.Event()
        self.tasks = TaskService(services, kinds, directory, scheduler, logs)
        self.oversight = Oversight(services, self.tasks, reports)
        self.model_calls = ModelCalls(services)
        self.approvals = Approvals(services.store, scheduler)
        self.remotes = RemoteWatch(services, kinds, announces=scheduler.works)
        self.account_waits = AccountWaits(services, scheduler)

    @property
    def catalog(self) -> Catalog:
        return self.home.catalog

    @property
    def settings(self) -> Settings:
        return self.home.catalog.settings

    @property
    def local_caller(self) -> Caller:
        return Caller(LOCAL, tuple(self.settings.auth.local_groups))

    async def wind_down(self, grace: float = PROMPTLY) -> None:
        """Stops intake, hands over every run and ends every watch. Calls in flight get `grace` seconds to finish.

        Calling it again with less brings the end forward.
        """
        await asyncio.gather(self.scheduler.hand_over(grace), self.model_calls.finish(grace))
        self.services.feeds.close()
        self.wound_down.set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Gateway]:
        background = [
            asyncio.create_task(duty) for duty in (self.scheduler.keep(), self.home.watch(), self.services.calls.keep())
        ]
        try:
            yield self
        finally:
            await self.wind_down()
            await cancel_and_wait(*background)
            await self.model_calls.tell_others()
            await self.services.finish_background(timeout=3)
            await asyncio.gather(*(kind.close() for kind in self.kinds.values()))
