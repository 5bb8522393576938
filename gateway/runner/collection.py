"""Collecting the payment for a run: as late as can be, so that a rejected task is free, and before any work."""

from __future__ import annotations

import asyncio

from isthmus.gateway.agents.sales import COLLECTING, SALE, SETTLED, Sale, Settlement
from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.frame import Frame
from isthmus.gateway.jobs.steps import Steps
from isthmus.gateway.tasks.events import Status
from isthmus.gateway.tasks.states import State

PAUSES = (0.25, 0.5, 1, 2, 4)
"""Seconds between attempts while the facilitator gives no verdict. A payment can be cashed only once."""


class Collection:
    """Takes a root's payment once, whichever of the run's tasks is the first to begin work."""

    def __init__(self, root: Frame, steps: Steps) -> None:
        self._root = root
        self._steps = steps
        self._sale: Sale = steps.recall(SALE, Sale)
        self._interrupted = bool(steps.recall(COLLECTING))
        self._lock = asyncio.Lock()

    async def collect(self) -> None:
        """If the payment cannot be had, this stops the whole run and raises `Stopped`."""
        async with self._lock:
            if not self._steps.has(SETTLED):
                async with self._steps.working():
                    self._record(await self._settle())
                    await self._steps.flush()
        settled: Settlement = self._steps.recall(SETTLED, Settlement)
        if settled.outcome != "paid":
            self._root.stop(stop := self._failure(settled))
            raise stop

    async def _settle(self) -> Settlement:
        root = self._root
        in_doubt = not await self._steps.begin(COLLECTING)
        for pause in (*PAUSES, None):
            settled = await root.run.services.facilitator.settle(root.card, self._sale, again=in_doubt)
            in_doubt = in_doubt or settled.outcome == "unknown"
            if pause is None or not in_doubt or settled.outcome not in ("unknown", "unsent", "unconfirmed"):
                break
            await asyncio.sleep(pause)
        # A first failure is not asked about again: a buyer can cause one by spending the nonce, which then looks paid.
        if settled.outcome == "paid" or not (in_doubt or settled.outcome == "unconfirmed"):
            return settled
        # An earlier attempt may have moved the money. Where the gateway's own stop hides that, the buyer is believed.
        believed = self._interrupted and settled.outcome not in ("unfunded", "unconfirmed")
        return Settlement("paid" if settled.outcome == "used" or believed else "unknown", settled.cause)

    def _record(self, settled: Settlement) -> None:
        root = self._root
        self._steps.record(SETTLED, settled)
        if settled.outcome == "paid":
            root.audit("sold", transaction=settled.transaction, presumed=not settled.transaction, **self._sale.detail)
            root.log(Status(State.WORKING, usage=root.task.usage))  # The buyer's request waits for this.
        elif settled.outcome != "unknown":
            self._steps.record(COLLECTING, False)

    def _failure(self, settled: Settlement) -> Stopped:
        if settled.outcome != "unknown":
            return Stopped("denied", f"The payment was not collected, so nothing was done. {settled.cause}", ran=False)
        where = f"If the chain shows the nonce {self._sale.nonce} as used, ask the gateway's operator for a refund."
        return Stopped("error", f"The payment could not be confirmed, so nothing was done. {settled.cause} {where}")
