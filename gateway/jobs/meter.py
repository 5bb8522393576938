"""Paying for one attempt: reserve the most that it can cost, then settle to what it did."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import NoReturn

from msgspec.structs import replace

from isthmus.gateway.clock import iso, now
from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.frame import Frame
from isthmus.gateway.jobs.limits import Limit, Measure, limits
from isthmus.gateway.jobs.steps import Steps
from isthmus.gateway.json import Json
from isthmus.gateway.models.prices import Price
from isthmus.gateway.money import dollars
from isthmus.gateway.policy.ledger import Account, Allotment, Charge, Payer, accounts_of
from isthmus.gateway.policy.resolution import Budget
from isthmus.gateway.tasks.events import Usage
from isthmus.gateway.tasks.parts import new_id

log = logging.getLogger(__name__)

USEFUL_ANSWER = 2000
"""Thinking counts against `max_tokens`, so a call with fewer than this is likely to buy nothing."""


@dataclass(kw_only=True)
class Quote:
    """What a call may cost: a model's price for its tokens, or a fixed amount."""

    what: str
    model: str = ""
    price: Price | None = None
    fixed: int = 0
    input_tokens: int = 0
    """An upper bound."""
    max_tokens: int = 0
    recount: Callable[[], Awaitable[int | None]] | None = None
    """Gets a closer bound, which takes a request. Used once, and only if the first is in the way."""

    @property
    def least(self) -> int:
        return min(USEFUL_ANSWER, self.max_tokens)

    def usage(self, output_tokens: int) -> Usage:
        cost = self.price.ceiling(self.input_tokens, output_tokens) if self.price else self.fixed
        return Usage(cost, self.input_tokens, output_tokens)

    def affordable(self, amount: int) -> int:
        return min(self.price.affordable(self.input_tokens, amount), self.max_tokens) if self.price else 0

    async def tighten(self) -> bool:
        recount, self.recount = self.recount, None
        closer = await recount() if recount else None
        if closer is None or closer >= self.input_tokens:
            return False
        self.input_tokens = closer
        return True


class Reservation:
    """Money and tokens set aside for one attempt, until it is settled, released or forfeited."""

    def __init__(self, frame: Frame, quote: Quote, max_tokens: int, squeezed_by: Limit | None) -> None:
        self.max_tokens = max_tokens
        self._frame = frame
        self._quote = quote
        self._squeezed_by: Limit | str | None = squeezed_by
        self._held = quote.usage(max_tokens)
        self._open = True
        caller = frame.task.caller
        self.charge = Charge(
            id=new_id(),
            at=now(),
            payer=Payer(caller.name, caller.groups, frame.path),
            tasks=tuple(link.task.id for link in frame.chain),
            model=quote.model,
            amount=self._held.cost,
        )
        for link in frame.chain:
            link.reserved += self._held

    def squeeze(self, amount: int, budget: str) -> None:
        self.charge = replace(self.charge, amount=amount)
        self.max_tokens, self._squeezed_by = self._quote.affordable(amount), budget

    @property
    def squeezed(self) -> bool:
        """Whether `max_tokens` is lower than the card's own."""
        return self._squeezed_by is not None

    async def cut_short(self) -> NoReturn:
        """For an answer that ran into a squeezed `max_tokens`."""
        if isinstance(limit := self._squeezed_by, Limit):
            await limit.reached(f"in the middle of an answer, which could not be paid for further: {limit.state}.")
        raise Stopped("budget", f"Stopped in the middle of an answer: it used what was left of {limit}.")

    def settle(self, usage: Usage, *, presumed: bool = False) -> None:
        if not self._open:
            return
        self._open = False
        frame, held, reserved = self._frame, self._held, self.charge.amount
        for link in frame.chain:
            link.reserved += Usage(-held.cost, -held.input_tokens, -held.output_tokens)
        tokens = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
        frame.run.journal.change.settled.append(replace(self.charge, amount=usage.cost, presumed=presumed, **tokens))
        frame.run.settlement.notify()
        if usage != Usage():
            frame.ran = True
            frame.use(usage)
            over = {"over_reservation": usage.cost - reserved} if usage.cost > reserved else {}
            frame.audit("charged", model=self.charge.model, cost=usage.cost, presumed=presumed, **tokens, **over)
            if over:
                text = "A call to %s cost %s, more than the %s reserved for it. It was charged in full."
                amounts = dollars(usage.cost), dollars(reserved)
                log.error(text, self.charge.model, *amounts, extra={"task_id": frame.task.root_id})

    def release(self) -> None:
        self.settle(Usage())

    def forfeit(self) -> None:
        """Nobody knows what the attempt cost, so it is charged in full."""
        self.settle(Usage(self.charge.amount, self._quote.input_tokens, self.max_tokens), presumed=True)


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
            await self._frame.run.pace.go_ahead()
            reservation = await _reserve(self._frame, quote)
        try:
            async with self._steps.working():
                yield reservation
        finally:
            reservation.forfeit()

    def span(self, model: str, max_tokens: int) -> AbstractContextManager[dict[str, Json]]:
        """Shows one attempt at a model call to telemetry."""
        return self._frame.run.services.observer.model_call(self._frame.task, model, max_tokens)


async def _reserve(frame: Frame, quote: Quote) -> Reservation | None:
    """None means that something has changed, and it is worth trying again."""
    governing = [*limits(frame, "cost"), *limits(frame, "tokens")]
    if refused := next((limit for limit in governing if limit.refused), None):
        # What is left could only buy a shorter answer in place of the one that was cut off.
        raise refused.stop(f"before {quote.what}: {refused.state}.")
    max_tokens, tightest, short = _fit(quote, governing)
    wanted = quote.usage(max_tokens)
    crowded = any(limit.of(limit.frame.reserved + wanted) > limit.left for limit in governing)
    if (tightest or crowded) and quote.recount:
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
    budgets = [(budget.limit, account) for budget, account in drawn]

    async def attempt() -> Allotment:
        return await frame.run.read(lambda: queue.ledger.reserve(frame.run.journal.lease, charge, least, budgets))

    # A take-over finds the tasks to charge through the reservation, so they must be stored before it.
    await frame.run.journal.flush()
    if not drawn:
        await attempt()
        return True
    allotment = Allotment(None, crowded=True)
    if not queue.crowded(accounts := tuple(account for _, account in drawn)):
        allotment = await attempt()
    if (allotment.crowded or allotment.tightest is not None) and quote.recount and await quote.tighten():
        return False
    if allotment.crowded:
        async with queue.line(accounts):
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
