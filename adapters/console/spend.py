"""Who spent what, over time and against the budgets."""

from datetime import date

from starlette.responses import Response

from isthmus.adapters.console.chart import Series, chart_of
from isthmus.adapters.console.downloads import attachment
from isthmus.adapters.console.page_request import PageRequest
from isthmus.gateway.clock import DAY, iso, now
from isthmus.gateway.errors import Forbidden, Invalid
from isthmus.gateway.offload import offload
from isthmus.gateway.policy.ledger import period_around
from isthmus.gateway.policy.spend import DIMENSIONS, totals
from isthmus.gateway.service.roles import reads_spend
from isthmus.gateway.service.spend_report import spend_csv
from isthmus.gateway.tasks.events import Usage

SPLITS = ("agent", "caller", "model")
SPANS = ("7", "30", "90")
COLOURS = 6


def _choices(page: PageRequest) -> tuple[str, str, int, int]:
    """The split and the number of days that were asked for, and when those days begin and end."""
    if not reads_spend(page.viewer):
        raise Forbidden(f"The role {page.viewer.role} does not read spend. A token with the role finance does.")
    by, span = page.param("by") or "agent", page.param("days") or "30"
    if by not in SPLITS or span not in SPANS:
        raise Invalid(f'"by" must be one of {", ".join(SPLITS)}, and "days" one of {", ".join(SPANS)}.')
    until = period_around("day", now())[1]
    return by, span, until - int(span) * DAY, until


async def spend_download(page: PageRequest) -> Response:
    """Every dimension, whatever the page is split by, so that a spreadsheet can sum it any way."""
    _, _, since, until = _choices(page)
    rows = await page.gateway.oversight.spend(page.viewer, since, until)
    name = f"spend-{iso(since)[:10]}-to-{iso(until - DAY)[:10]}.csv"
    return attachment(await offload(rows, spend_csv, rows, DIMENSIONS), name)


async def spend_page(page: PageRequest) -> Response:
    by, span, since, until = _choices(page)
    rows = await page.gateway.oversight.spend(page.viewer, since, until)
    days = [iso(at)[:10] for at in range(since, until, DAY)]
    ranked = sorted(totals(rows, [by]).items(), key=lambda item: -item[1].cost)
    daily = totals(rows, [by, "day"])

    def amounts(names: list[str]) -> list[int]:
        return [sum(daily.get((name, day), Usage()).cost for name in names) for day in days]

    names = [name for (name,), _ in ranked]
    people = await page.names(names) if by == "caller" else {}

    def named(name: str) -> str:
        return f"{people[name]} ({name})" if name in people else name or "Fixed prices"

    budgets = await page.gateway.oversight.budgets(page.viewer)
    series = [Series(named(name), f"c{rank}", amounts([name])) for rank, name in enumerate(names[:COLOURS])]
    if rest := names[COLOURS:]:
        series.append(Series(f"{len(rest)} more", f"c{COLOURS}", amounts(rest)))
    return await page.render(
        "spend",
        by=by,
        span=span,
        splits=SPLITS,
        spans=SPANS,
        days=[date.fromisoformat(day) for day in days],
        series=series,
        chart=chart_of(series, len(days)),
        ranked=[(named(name), f"c{min(rank, COLOURS)}", usage) for rank, ((name,), usage) in enumerate(ranked)],
        total=sum((usage for _, usage in ranked), Usage()),
        unmetered=sorted({row.agent for row in rows if row.unmetered}),
        today=sum(each.amounts[-1] for each in series),
        budgets=budgets,
        people=[use.account.whose for use in budgets if use.budget.per == "caller"],
        kept_since=_kept_since(page, since),
        retention_days=page.gateway.settings.retention_days,
    )


def _kept_since(page: PageRequest, since: int) -> int | None:
    """When the stored charges begin, if the period begins earlier. This month's are kept whatever the retention."""
    oldest = min(now() - int(page.gateway.settings.retention_days * DAY), period_around("month", now())[0])
    return oldest if since < oldest else None
