"""What has been spent, and how the budgets stand."""

from __future__ import annotations

from collections.abc import AsyncIterator
from datetime import date

from isthmus.adapters.operations.operation import Download, Operation, span
from isthmus.gateway.clock import iso
from isthmus.gateway.errors import Invalid
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.json import Json
from isthmus.gateway.money import usd
from isthmus.gateway.offload import offload
from isthmus.gateway.policy.spend import DIMENSIONS, BudgetUse, Spend, totals
from isthmus.gateway.service.spend_report import spend_csv
from isthmus.gateway.tasks.events import Usage

EVERY_DIMENSION = ",".join(DIMENSIONS)


def dimensions_in(by: str) -> list[str]:
    dimensions = list(dict.fromkeys(word.strip().lower() for word in by.split(",")))
    if not set(dimensions) <= set(DIMENSIONS):
        raise Invalid(f"--by takes any of {', '.join(DIMENSIONS)}, with commas between them.")
    return dimensions


class ShowSpend(Operation[Gateway], frozen=True, kw_only=True):
    """Settled charges in groups, their total, and the budgets."""

    path = "/operations/spend"

    by: str = EVERY_DIMENSION
    since: date | None = None
    until: date | None = None

    async def perform(self, source: Gateway, viewer: Caller) -> Json:
        dimensions = dimensions_in(self.by)
        rows = await source.oversight.spend(viewer, *span(self.since, self.until))
        budgets = await source.oversight.budgets(viewer)
        return await offload(rows, _grouped, rows, dimensions) | {"budgets": list(map(_budget, budgets))}


class ExportSpend(Download[Gateway], frozen=True, kw_only=True):
    """The same groups, as CSV."""

    path = "/operations/spend.csv"

    by: str = EVERY_DIMENSION
    since: date | None = None
    until: date | None = None

    async def chunks(self, source: Gateway, viewer: Caller) -> AsyncIterator[bytes]:
        dimensions = dimensions_in(self.by)
        rows = await source.oversight.spend(viewer, *span(self.since, self.until))
        yield await offload(rows, spend_csv, rows, dimensions)


def _grouped(rows: list[Spend], dimensions: list[str]) -> dict[str, Json]:
    groups = totals(rows, dimensions)
    total = sum(groups.values(), Usage())
    shown = [dict(zip(dimensions, key, strict=True)) | _figures(usage) for key, usage in groups.items()]
    return {"total": {"calls": total.turns, **total.shown()}, "rows": shown}


def _figures(usage: Usage) -> dict[str, Json]:
    """A row says `presumed_usd` and `unmetered` only if they apply. The total always does."""
    shown = {"calls": usage.turns, **usage.shown()}
    return {name: value for name, value in shown.items() if value or name not in ("presumed_usd", "unmetered")}


def _budget(use: BudgetUse) -> dict[str, Json]:
    return {
        "source": str(use.budget.source),
        "for": use.account.whose,
        "period": use.budget.period,
        "spent_usd": usd(use.balance.spent),
        "reserved_usd": usd(use.balance.reserved),
        "limit_usd": usd(use.budget.limit),
        "resets_at": iso(use.account.ends_at),
    }
