"""Who spent what, over time and against the budgets."""

from datetime import date

from starlette.responses import Response

from isthmus.adapters.console.chart import Series, chart_of
from isthmus.adapters.console.page_request import PageRequest
from isthmus.gateway.clock import DAY, iso, now
from isthmus.gateway.errors import Invalid
from isthmus.gateway.policy.ledger import period_around
from isthmus.gateway.policy.spend import totals
from isthmus.gateway.tasks.events import Usage

SPLITS = ("agent", "caller", "model")
SPANS = ("7", "30", "90")
COLOURS = 6


async def spend_page(page: PageRequest) -> Response:
    by, span = page.param("by") or "agent", page.param("days") or "30"
    if by not in SPLITS or span not in SPANS:
        raise Invalid(f'"by" must be one of {", ".join(SPLITS)}, and "days" one of {", ".join(SPANS)}.')
    until = period_around("day", now())[1]
    since = until - int(span) * DAY
    rows = await page.gateway.oversight.spend(page.viewer, since, until)
    days = [iso(at)[:10] for at in range(since, until, DAY)]
    ranked = sorted(totals(rows, [by]).items(), key=lambda item: -item[1].cost)
    daily = totals(rows, [by, "day"])

    def amounts(names: list[str]) -> list[int]:
        return [sum(daily.get((name, day), Usage()).cost for name in names) for day in days]

    names = [name for (name,), _ in ranked]
    series = [Series(_named(name), f"c{rank}", amounts([name])) for rank, name in enumerate(names[:COLOURS])]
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
        ranked=[(_named(name), f"c{min(rank, COLOURS)}", usage) for rank, ((name,), usage) in enumerate(ranked)],
        total=sum((usage for _, usage in ranked), Usage()),
        unmetered=sorted({row.agent for row in rows if row.unmetered}),
        today=sum(each.amounts[-1] for each in series),
        budgets=await page.gateway.oversight.budgets(page.viewer),
    )


def _named(name: str) -> str:
    return name or "Fixed prices"
