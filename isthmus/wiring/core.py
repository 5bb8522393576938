"""A running gateway, with no server in front of it yet."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from isthmus.adapters.chain.selling import HttpFacilitator
from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.credentials import Credentials
from isthmus.adapters.http.downloads import download
from isthmus.adapters.process.children import Children
from isthmus.adapters.store.audit import AuditRows
from isthmus.adapters.store.calls import CallRows, SerialRows
from isthmus.adapters.store.ledger import LedgerRows
from isthmus.adapters.store.logs import TaskLogs
from isthmus.adapters.store.spend import SpendRows
from isthmus.adapters.store.tasks import TaskRows
from isthmus.adapters.store.tokens import TokenRows
from isthmus.adapters.telemetry.logs import log_text
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.home.live import Home
from isthmus.gateway.identity.tokens import Tokens
from isthmus.gateway.identity.vault import Vault
from isthmus.gateway.jobs.services import Services
from isthmus.gateway.policy.queue import BudgetQueue
from isthmus.gateway.runner.kinds import KindRegistry
from isthmus.gateway.runner.scheduler import Scheduler
from isthmus.gateway.service.directory import Directory
from isthmus.gateway.storage.call_exchange import CallExchange
from isthmus.wiring import a2a_server, maintenance, notifications, observing, store
from isthmus.wiring.accounts import Accounts
from isthmus.wiring.files import state_folder
from isthmus.wiring.kinds import Resources, installed_kinds
from isthmus.wiring.models import Models
from isthmus.wiring.parts import Parts


@asynccontextmanager
async def assembled(home: Home, *, works: bool = True, resident: bool = True) -> AsyncIterator[Parts]:
    """A process that `works` runs the tasks that it is given. A `resident` one also does what nobody asked of it: it
    takes over others' runs, delivers webhooks and tidies the store.
    """
    async with AsyncExitStack() as stack:
        where = store.location(home)
        database = await stack.enter_async_context(store.opened(home))
        vault = Vault.of(state_folder(home.path))
        outbound = Outbound(home.catalog.settings.webhooks.allow_private)
        stack.push_async_callback(outbound.close)
        stack.callback(home.on_reload(lambda catalog: outbound.allow(catalog.settings.webhooks.allow_private)))

        telemetry = stack.enter_context(observing.telemetry())
        services = Services(
            home=home,
            store=TaskRows(database),
            budgets=BudgetQueue(LedgerRows(database)),
            calls=CallExchange(CallRows(database), lambda: home.catalog.settings.lease_seconds),
            serial=SerialRows(database),
            trail=AuditRows(database),
            download=lambda file: download(outbound, file, home.catalog.settings.limits.body_bytes),
            facilitator=HttpFacilitator(outbound),
            observer=telemetry,
        )
        services.listeners.append(lambda change: log_text(change) if home.catalog.settings.log.message_text else None)
        models: Models = Models(outbound, lambda: gateway)
        stack.push_async_callback(models.close)
        children = Children()
        stack.push_async_callback(children.close)
        accounts = Accounts(home, database, outbound, vault)
        stack.push_async_callback(accounts.close)
        kinds = KindRegistry(services)
        directory = Directory(services, kinds)
        resources = Resources(
            home=home,
            database=database,
            outbound=outbound,
            credentials=Credentials(outbound, accounts.tokens),
            vault=vault,
            directory=directory,
            models=models.by_api,
            endpoint=models.local,
            children=children,
        )
        kinds.update({name: spec.create(resources) for name, spec in installed_kinds().items()})

        scheduler = Scheduler(services, kinds, partial(store.for_standby, where), works=works, adopts=resident)
        tokens = Tokens(TokenRows(database))
        gateway = Gateway(services, kinds, directory, scheduler, tokens, SpendRows(database), TaskLogs(database))
        accounts.attach(gateway)
        stack.callback(accounts.connecting.close)
        parts = Parts(gateway, database, outbound, vault, telemetry, models, children, accounts)
        if resident:
            await accounts.reopen_links()
            for duty in (a2a_server.pushing, *maintenance.DUTIES):
                await stack.enter_async_context(duty(parts))
        await stack.enter_async_context(notifications.notifying(parts, resident=resident))
        await stack.enter_async_context(gateway.running())
        yield parts
