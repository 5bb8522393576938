"""What has been spent, for reports."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol

from msgspec import Struct

from isthmus.gateway.policy.ledger import Account, Balance, Charge, Payer
from isthmus.gateway.policy.resolution import Budget
from isthmus.gateway.tasks.events import Usage

DIMENSIONS = ("day", "caller", "agent", "model")


class Spend(Struct, frozen=True):
    """One day's charges for one caller, agent and model."""

    day: str
    """UTC, as `2026-12-25`."""
    caller: str
    agent: str
    """The one that spent, not the root of its run, so that nothing is counted twice."""
    model: str
    """Empty for a card's fixed price."""
    calls: int
    cost: int
    input_tokens: int
    output_tokens: int
    presumed: int = 0
    unmetered: bool = False
    """The agent was called and could spend unseen. Such a row has no charges."""

    @property
    def usage(self) -> Usage:
        """Its `turns` counts its calls."""
        return Usage(self.cost, self.input_tokens, self.output_tokens, self.calls, self.presumed, self.unmetered)


class BudgetUse(Struct, frozen=True):
    """How much of one budget's account is used."""

    budget: Budget
    account: Account
    balance: Balance


class SpendReports(Protocol):
    """Reads the ledger."""

    async def spend(self, caller: str | None, since: int, until: int) -> list[Spend]:
        """Settled charges only."""

    async def charges(self, root_id: str, caller: str, since: int, until: int) -> list[Charge]: ...

    async def balances(self, since: int) -> dict[Payer, Balance]: ...


def totals(rows: Iterable[Spend], by: Sequence[str]) -> dict[tuple[str, ...], Usage]:
    """Sums over all but the dimensions in `by`. A total's `turns` counts its calls."""
    sums: dict[tuple[str, ...], Usage] = {}
    for row in rows:
        key = tuple(getattr(row, dimension) for dimension in by)
        sums[key] = sums.get(key, Usage()) + row.usage
    return dict(sorted(sums.items()))
