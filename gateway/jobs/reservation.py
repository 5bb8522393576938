"""What one attempt may cost, and the money that is set aside for it."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NoReturn

from msgspec.structs import replace

from isthmus.gateway.clock import now
from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.frame import Frame
from isthmus.gateway.jobs.limits import Limit
from isthmus.gateway.json import Json
from isthmus.gateway.models.model import Tokens
from isthmus.gateway.models.prices import Price
from isthmus.gateway.money import dollars
from isthmus.gateway.policy.ledger import Charge, Payer, conditions_of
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
    useful: int = USEFUL_ANSWER
    """The shortest answer that is worth paying for."""
    ample: int | None = None
    """For a `max_tokens` that may be far more than is needed: a length to which it may be lowered freely."""
    recount: Callable[[], Awaitable[int | None]] | None = None
    """Gets a closer bound, which takes a request. Used once, and only if the first is in the way."""

    @property
    def least(self) -> int:
        return min(self.useful, self.max_tokens)

    def cramped(self, max_tokens: int) -> bool:
        return max_tokens < min(self.ample or self.max_tokens, self.max_tokens)

    def share_of(self, left: int) -> int:
        """The longest answer that leaves a third of `left`, for the retry that a call which breaks off will need."""
        return max(self.ample, self.least, self.affordable(left * 2 // 3)) if self.ample else self.max_tokens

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
            payer=Payer(caller.name, caller.groups, frame.path, conditions_of(frame.policy.budgets)),
            tasks=tuple(link.task.id for link in frame.chain),
            model=quote.model,
            amount=self._held.cost,
            input_tokens=quote.input_tokens,
            output_tokens=max_tokens,
        )
        for link in frame.chain:
            link.reserved += self._held

    def squeeze(self, amount: int, budget: str) -> None:
        self.max_tokens, self._squeezed_by = self._quote.affordable(amount), budget
        self.charge = replace(self.charge, amount=amount, output_tokens=self.max_tokens)

    @property
    def squeezed(self) -> bool:
        """Whether `max_tokens` is lower than the card's own."""
        return self._squeezed_by is not None

    async def cut_short(self) -> NoReturn:
        """For an answer that ran into a squeezed `max_tokens`, and can be asked for again if more is granted."""
        if isinstance(limit := self._squeezed_by, Limit):
            await limit.reached(_unpaid(limit))
        raise self.shortfall()

    def shortfall(self) -> Stopped:
        """Why an answer ran into a squeezed `max_tokens`."""
        if isinstance(limit := self._squeezed_by, Limit):
            return limit.stop(_unpaid(limit))
        return Stopped("budget", f"Stopped in the middle of an answer: it used what was left of {limit}.")

    def narrow(self, tokens: Tokens) -> None:
        """The prompt's tokens have been reported, so only the answer's are still unknown."""
        if not (self._open and self._quote.price and tokens.prompt):
            return
        most = self._quote.price.cost(replace(tokens, output=self.max_tokens))
        if (most, tokens.prompt) < (self.charge.amount, self.charge.input_tokens):
            self.charge = replace(self.charge, amount=most, input_tokens=tokens.prompt)
            self._hold(Usage(most, tokens.prompt, self.max_tokens))
            # Stored at once, since a cancel or a take-over charges what the store holds.
            journal = self._frame.run.journal
            journal.change.narrowed.append(self.charge)
            journal.hurry()

    def settle(self, usage: Usage, *, presumed: bool = False, transaction: str | None = None, **detail: Json) -> None:
        """`detail` is for the audit record."""
        if not self._open:
            return
        self._open = False
        frame, reserved = self._frame, self.charge.amount
        self._hold(Usage())
        tokens = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
        charge = replace(self.charge, amount=usage.cost, presumed=presumed, transaction=transaction, **tokens)
        frame.run.journal.change.settled.append(charge)
        if usage == Usage():
            return
        frame.ran = True
        frame.use(replace(usage, presumed=usage.cost) if presumed else usage)
        detail = {name: value for name, value in {**detail, "transaction": transaction}.items() if value is not None}
        if usage.cost > reserved:
            detail["over_reservation"] = usage.cost - reserved
            text = "A call to %s cost %s, more than the %s reserved for it. It was charged in full."
            amounts = dollars(usage.cost), dollars(reserved)
            log.error(text, self.charge.model, *amounts, extra={"task_id": frame.task.root_id})
        frame.audit("charged", model=self.charge.model, cost=usage.cost, presumed=presumed, **tokens, **detail)

    def release(self) -> None:
        self.settle(Usage())

    @contextmanager
    def released_on_error(self) -> Iterator[None]:
        """Surrounds what comes before the attempt, and so costs nothing if it fails."""
        try:
            yield
        except BaseException:
            self.release()
            raise

    def forfeit(self, request_id: str | None = None) -> None:
        """Nobody knows what the attempt cost, so it is charged the most that it could have."""
        usage = Usage(self.charge.amount, self.charge.input_tokens, self.max_tokens)
        self.settle(usage, presumed=True, request_id=request_id)

    def failed(self, status: int | None, request_id: str | None, *, billable: bool) -> None:
        """Ends an attempt at a model call that gave no whole answer."""
        self._frame.audit("call_failed", model=self.charge.model, status=status, request_id=request_id)
        if billable:
            self.forfeit(request_id)
        else:
            self.release()

    def _hold(self, usage: Usage) -> None:
        held, self._held = self._held, usage
        for link in self._frame.chain:
            link.reserved += usage + Usage(-held.cost, -held.input_tokens, -held.output_tokens)
        self._frame.run.settlement.notify()


def _unpaid(limit: Limit) -> str:
    return f"in the middle of an answer, which could not be paid for further: {limit.state}."
