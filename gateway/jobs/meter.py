"""Paying for one attempt: reserve the most that it can cost, then settle to what it did."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, asynccontextmanager
from typing import NoReturn

from isthmus.gateway.clock import iso, now
from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.frame import Frame
from isthmus.gateway.jobs.limits import Limit, Measure, limits
from isthmus.gateway.jobs.reservation import Quote, Reservation
from isthmus.gateway.jobs.steps import Steps
from isthmus.gateway.json import Json
from isthmus.gateway.money import dollars
from isthmus.gateway.policy.ledger import Account, Allotment, Charge, accounts_of
from isthmus.gateway.policy.resolution import Budget
from isthmus.gateway.tasks.events import Usage


class Meter:
    """Counts one task's turns, and reserves its money against every limit and budget before it is spent."""

    def __init__(self, frame: Frame, steps: Steps) -> None:
        self._frame = frame
        self._steps = steps

    def limits(self, measure: Measure) -> Iterator[Limit]:
        return limits(self._frame, measure)

    async def take_turn(self, key: str) -> None:
        """Counts a turn once, however often the run pauses or starts again before the turn is over."""
        if not self._steps.has(key):
            for limit in self.limits("turns"):
                if limit.left == 0:
                    await limit.reached(f"before turn {limit.frame.task.usage.turns + 1}: {limit.state}.")
            self._frame.use(Usage(turns=1))
            self._steps.record(key)

    @asynccontextmanager
    async def paying(self, quote: Quote) -> AsyncIterator[Reservation]:
        """A stored reservation, as a step in flight. If the block does not settle it, it is forfeited."""
        reservation = None
        while reservation is None:
            await self._frame.unless_stopped()
            await self._frame.run.pace.go_ahead()
            reservation = await _reserve(self._frame, quote)
        try:
            async with self._frame.run.pace.step():
                with reservation.released_on_error():
                    await self._frame.collect_payment()
                yield reservation
        finally:
            reservation.forfeit()

    def confirm(self, charge: Charge, **detail: Json) -> None:
        """Adds its transaction to a payment that has already been charged as presumed. It costs nothing more."""
        self._frame.run.journal.change.settled.append(charge)
        self._frame.audit("charged", model="", cost=0, presumed=False, transaction=charge.transaction, **detail)

    def span(self, api: str, model: str, max_tokens: int) -> AbstractContextManager[dict[str, Json]]:
        """Shows one attempt at a model call to telemetry."""
        return self._frame.run.services.observer.model_call(self._frame.task, api, model, max_tokens)


async def _reserve(frame: Frame, quote: Quote) -> Reservation | None:
    """None means that something has changed, and it is worth trying again."""
    governing = [*limits(frame, "cost"), *limits(frame, "tokens")]
    if refused := next((limit for limit in governing if limit.refused), None):
        # What is left could only buy a shorter answer in place of the one that was cut off.
        raise refused.stop(f"before {quote.what}: {refused.state}.")
    max_tokens, tightest, short = _fit(quote, governing)
    wanted = quote.usage(max_tokens)
    crowded = any(limit.of(limit.frame.reserved + wanted) > limit.left for limit in governing)
    if quote.recount and (short or quote.cramped(max_tokens) or (crowded and not tightest)):
        await quote.tighten()
        return None
    if short:
        # One that cannot be raised comes first, so that nobody is asked for more in vain.
        limit = min(short, key=lambda limit: limit.negotiable)
        need = limit.of(quote.usage(quote.least))
        verb = "cost" if limit.measure == "cost" else "use"
        await limit.reached(f"before {quote.what}: it could {verb} up to {limit.show(need)}, and {limit.state}.", need)
    if crowded:
        await frame.run.settlement.wait()
        return None
    reservation = Reservation(frame, quote, max_tokens, tightest)
    granted = False
    try:
        granted = await _draw(frame, quote, reservation) and frame.run.pace.open
    finally:
        if not granted:
            reservation.release()
    return reservation if granted else None


def _fit(quote: Quote, governing: list[Limit]) -> tuple[int, Limit | None, list[Limit]]:
    """The longest answer that every limit allows, the limit that decides it, and any that allow no useful one."""
    max_tokens, tightest, short = quote.max_tokens, None, []
    for limit in governing:
        if limit.measure == "cost" and (share := quote.share_of(limit.left)) < max_tokens:
            max_tokens, tightest = share, limit
        if limit.of(quote.usage(quote.least)) > limit.left:
            tightest = limit
            short.append(limit)
        elif limit.of(quote.usage(max_tokens)) > limit.left:
            tightest = limit
            max_tokens = quote.affordable(limit.left) if limit.measure == "cost" else limit.left - quote.input_tokens
    return max_tokens, tightest, short


async def _draw(frame: Frame, quote: Quote, reservation: Reservation) -> bool:
    """Stores the reservation against every budget, waiting in line if others' are in the way."""
    queue, charge, least = frame.run.services.budgets, reservation.charge, quote.usage(quote.least).cost
    drawn = [(each, account) for each in frame.policy.budgets for account in accounts_of(each, charge.payer, charge.at)]

    async def attempt() -> Allotment:
        return await frame.run.read(lambda: queue.ledger.reserve(frame.run.journal.lease, charge, least, drawn))

    # A take-over finds the tasks to charge through the reservation, so they must be stored before it.
    await frame.run.journal.flush()
    if not drawn:
        await attempt()
        return True
    allotment = Allotment(None, crowded=True)
    if not queue.crowded(accounts := tuple(account for _, account in drawn)):
        allotment = await attempt()
    cramped = allotment.tightest is not None and quote.cramped(quote.affordable(allotment.amount or 0))
    if (allotment.crowded or cramped) and quote.recount and await quote.tighten():
        return False
    if allotment.crowded:
        async with queue.line(accounts, frame.task.caller.name):
            while (allotment := await attempt()).crowded:
                await queue.settlement()
    if any(account.ends_at <= now() for account in accounts):
        return False
    if allotment.tightest is not None:
        budget = _describe(*drawn[allotment.tightest])
        if allotment.amount is None:
            _out_of_budget(quote, least, allotment.left, budget)
        reservation.squeeze(allotment.amount, budget)
    return True


def _describe(budget: Budget, account: Account) -> str:
    return (
        f"the budget of {dollars(budget.limit)} {'an' if budget.period == 'hour' else 'a'} {budget.period} "
        f"for {account.whose} ({budget.source}), which starts again at {iso(account.ends_at)[:16]}Z"
    )


def _out_of_budget(quote: Quote, need: int, left: int, budget: str) -> NoReturn:
    raise Stopped(
        "budget",
        f"Stopped before {quote.what}: it could cost up to {dollars(need)}, and {dollars(left)} is left of {budget}.",
    )
