"""Charges, and the budgets that they count against."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Protocol

import msgspec
from msgspec import Struct

from isthmus.gateway.clock import DAY, HOUR, SECOND
from isthmus.gateway.hashing import short_hash
from isthmus.gateway.names import card_of, fits
from isthmus.gateway.policy.resolution import Budget, Selector
from isthmus.gateway.tasks.leases import Lease


class Payer(Struct, frozen=True, omit_defaults=True):
    """All that decides which budgets a charge counts against."""

    caller: str
    groups: tuple[str, ...]
    path: tuple[str, ...]
    """The agents from the root of the run down to the one that spends."""
    conditions: tuple[str, ...] = ()
    """From `conditions_of`: what the arguments and hints of those calls fitted."""

    @property
    def subjects(self) -> list[str]:
        # A card's tools share its budget. Otherwise a server could spend it once for each tool that it lists.
        agents = (f"agent:{card_of(agent)}" for agent in self.path)
        return ["all", f"caller:{self.caller}", *(f"group:{group}" for group in self.groups), *agents]


def conditions_of(budgets: Iterable[Budget]) -> tuple[str, ...]:
    """For a `Payer` who is under `budgets`. They are digests, since each charge stores them."""
    return tuple(sorted({short_hash(budget.condition) for budget in budgets if budget.condition}))


class Charge(Struct, frozen=True, kw_only=True):
    """One attempt's cost: first the most that it can be, then what it was."""

    id: str
    at: int
    payer: Payer
    tasks: tuple[str, ...]
    """The ids of the tasks along `payer.path`."""
    model: str
    """Empty for a card's fixed price, and for a payment."""
    amount: int
    input_tokens: int = 0
    output_tokens: int = 0
    presumed: bool = False
    """Nobody reported the usage, so the most that it could have cost was charged."""
    transaction: str | None = None
    """For a payment to a remote: its transaction on the chain, as the remote names it."""


class Account(Struct, frozen=True, omit_defaults=True):
    """What one budget counts, for one subject in one period.

    It leaves out the limit and the policy's name, so editing either never resets the count.
    """

    selector: Selector
    subject: str
    starts_at: int
    ends_at: int
    condition: str = ""

    @property
    def key(self) -> str:
        return short_hash(msgspec.json.encode(self), 32)

    @property
    def whose(self) -> str:
        """Whom it covers, for people."""
        return f"{self._payers}, where {self.condition}" if self.condition else self._payers

    @property
    def _payers(self) -> str:
        per, _, name = self.subject.partition(":")
        callers, groups, agents = (
            " or ".join(names or ()) for names in (self.selector.callers, self.selector.groups, self.selector.agents)
        )
        members = f"members of {groups}" if groups else ""
        people = f"{callers}, as {members}" if callers and groups else callers or members
        if per == "all":
            return (people or "everyone") + (f", calling {agents}" if agents else "")
        if per == "agent" and people:
            return f"{name}, called by {people}"
        return f"{callers}, as members of {name}" if per == "group" and callers else name

    def counts(self, payer: Payer) -> bool:
        per, _, name = self.subject.partition(":")
        if self.condition and short_hash(self.condition) not in payer.conditions:
            return False
        if per == "caller" and name != payer.caller:
            return False
        if per == "group" and not (name in payer.groups and fits((name,), self.selector.groups)):
            return False
        agents = [agent for agent in payer.path if per != "agent" or card_of(agent) == name]
        return any(self.selector.selects(payer.caller, payer.groups, agent) for agent in agents)


def accounts_of(budget: Budget, payer: Payer, at: int) -> list[Account]:
    """The accounts of `budget` that a charge to `payer` draws on."""
    starts_at, ends_at = period_around(budget.period, at)
    subjects = dict.fromkeys(subject for subject in payer.subjects if subject.startswith(budget.per))
    accounts = (Account(budget.selector, subject, starts_at, ends_at, budget.condition) for subject in subjects)
    return [account for account in accounts if account.counts(payer)]


def period_around(period: str, at: int) -> tuple[int, int]:
    if period != "month":
        length = HOUR if period == "hour" else DAY
        return at - at % length, at - at % length + length
    day = datetime.fromtimestamp(at // SECOND, UTC)
    first = datetime(day.year, day.month, 1, tzinfo=UTC)
    following = datetime(day.year + day.month // 12, day.month % 12 + 1, 1, tzinfo=UTC)
    return int(first.timestamp()) * SECOND, int(following.timestamp()) * SECOND


class Balance(Struct, frozen=True):
    """What an account has spent, and what calls in flight have reserved."""

    spent: int = 0
    reserved: int = 0


class Threshold(Struct, frozen=True):
    """An amount at which an account warns. It is stored with the account, so that any process can pass it."""

    amount: int
    limit: int
    period: str
    source: str
    passed: bool = False


def thresholds_of(budgets: Iterable[Budget], stored: Iterable[Threshold]) -> list[Threshold]:
    """What an account is to hold: the thresholds that it has passed, and those of `budgets` that it has not."""
    kept = {(each.amount, each.limit): each for each in stored if each.passed}
    for budget in budgets:
        if budget.warn_at is not None:
            threshold = Threshold(budget.warn_at, budget.limit, budget.period, str(budget.source))
            kept.setdefault((budget.warn_at, budget.limit), threshold)
    return list(kept.values())


class Allotment(Struct, frozen=True):
    """What the budgets allow. `amount` is None if nothing was reserved."""

    amount: int | None
    tightest: int | None = None
    """The position of the budget that allows less than was asked, if one does."""
    left: int = 0
    crowded: bool = False
    """Only other calls' reservations are in the way, so it is worth waiting."""


def allot(least: int, most: int, budgets: list[tuple[int, Balance]]) -> Allotment:
    """Decides a reservation, given each budget's limit and balance.

    Only real spend lowers the amount. Lowering it for others' reservations, which mostly come back, would cut answers
    short for no reason.
    """
    amount, tightest = most, None
    for position, (limit, balance) in enumerate(budgets):
        if limit - balance.spent < amount:
            amount, tightest = limit - balance.spent, position
    if amount < least:
        return Allotment(None, tightest, max(amount, 0))
    if any(balance.spent + balance.reserved + amount > limit for limit, balance in budgets):
        return Allotment(None, crowded=True)
    return Allotment(amount, tightest, amount)


class Ledger(Protocol):
    """Where reservations are stored."""

    async def reserve(
        self, lease: Lease, charge: Charge, least: int, budgets: list[tuple[Budget, Account]]
    ) -> Allotment:
        """Stores `charge` as open, for as much of its amount as `allot` gives. Safe to repeat. Raises `Fenced`."""
