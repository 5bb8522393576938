"""Taking a payment for a new task. One payment buys one task, in whichever process it arrives."""

from __future__ import annotations

from contextlib import suppress
from copy import copy
from typing import NamedTuple

import msgspec

from isthmus.gateway.agents.card import Card
from isthmus.gateway.agents.sales import COLLECTING, SALE, SETTLED, Sale, Settlement, must_pay
from isthmus.gateway.errors import Unavailable
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.jobs.services import Services
from isthmus.gateway.json import Json
from isthmus.gateway.offload import offload
from isthmus.gateway.service.requests import Request
from isthmus.gateway.storage.feeds import Watch
from isthmus.gateway.storage.tasks import Change, Key
from isthmus.gateway.tasks.events import Step
from isthmus.gateway.tasks.parts import digest
from isthmus.gateway.tasks.task import Task, TaskView


class Order(NamedTuple):
    """A verified payment, with the keys that are stored together with its task."""

    sale: Sale
    retry: Key
    """Known again only when the same caller sends the same request with the same payment."""
    nonce: Key
    """Known again whoever sends the payment, for whatever."""

    def add_to(self, change: Change, task: Task) -> dict[str, Json]:
        """Makes the payment part of the write that creates `task`, and returns the steps that the task begins with."""
        sale = msgspec.to_builtins(self.sale)
        change.keys += (self.retry, self.nonce)
        change.log(task, Step(SALE, sale))
        return {SALE: sale}


class Sales:
    """What `TaskService` does for a card that has `sell`."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store

    async def bought(self, caller: Caller, request: Request) -> str | None:
        """The id of the task that this very request has already bought."""
        if request.payment is None:
            return None
        return await self._store.look_up((await _retry_key(caller, request)).digest)

    async def order(self, caller: Caller, card: Card, request: Request) -> Order | None:
        """None if the task is free. Raises `PaymentRequired` or `Unavailable`."""
        if not must_pay(card, caller):
            return None
        if request.payment is None:
            raise await self._services.facilitator.demand(card)
        sale = await self._services.facilitator.verify(card, request.payment)
        nonce = Key(digest("payment", sale.network, sale.asset, sale.payer, sale.nonce))
        return Order(sale, await _retry_key(caller, request), nonce)

    async def refuse_replay(self, card: Card, order: Order) -> None:
        """For an order that started no task, because one of its keys was known."""
        if await self._store.look_up(order.nonce.digest) and not await self._store.look_up(order.retry.digest):
            raise await self._services.facilitator.demand(card, "That payment has been used for another request.")

    async def settlement(self, task: Task) -> dict[str, Json] | None:
        """Waits until a task's payment is collected or refused, and says which in the form of x402.

        None if it had no payment, or if that is not known by the time that the task pauses or ends.
        """
        view = TaskView(copy(task))  # A copy, or its caller would miss the events that are read here.
        with Watch(self._services.feeds, view) as watch, suppress(Unavailable):
            while SALE in (steps := await self._store.steps(task.id)):
                if SETTLED in steps or not view.task.state.running:
                    return _shown(steps, view.task)
                await watch.next()
        return None


async def _retry_key(caller: Caller, request: Request) -> Key:
    """It leaves out the message's id, which the gateway makes up where a client gives none."""
    asked = (request.agent, request.message.parts, request.task_id, request.alias, request.context_id, request.payment)
    return Key(await offload(asked, digest, "bought", caller.name, *asked))


def _shown(steps: dict[str, Json], task: Task) -> dict[str, Json] | None:
    sale = msgspec.convert(steps[SALE], Sale)
    settled = msgspec.convert(steps[SETTLED], Settlement) if SETTLED in steps else None
    shown = {"network": sale.network, "payer": sale.payer, "transaction": (settled and settled.transaction) or ""}
    if settled and settled.outcome == "paid":
        return {"success": True, **shown}
    if steps.get(COLLECTING) or not (settled or task.state.finished):
        return None
    return {"success": False, "errorReason": "settlement_failed" if settled else "task_rejected", **shown}
