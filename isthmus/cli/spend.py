"""`isthmus spend`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from isthmus.cli.days import Since, Until, span
from isthmus.cli.opening import HomeOption, JsonOption, operating, operator
from isthmus.gateway.clock import iso
from isthmus.gateway.money import dollars, usd
from isthmus.loop import execute
from isthmus.terminal import fail, print_json, print_table, say


def spend(
    by: Annotated[str, typer.Option(help="What to group by.")] = "day,caller,agent,model",
    since: Since = None,
    until: Until = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
) -> None:
    """Report what has been spent, and how the budgets stand."""
    from isthmus.gateway.policy.spend import DIMENSIONS, BudgetUse, Spend, totals
    from isthmus.gateway.tasks.events import Usage

    dimensions = list(dict.fromkeys(word.strip().lower() for word in by.split(",")))
    if not set(dimensions) <= set(DIMENSIONS):
        fail(f"--by takes any of {', '.join(DIMENSIONS)}, with commas between them.")

    first, last = span(since, until)

    async def work() -> tuple[list[Spend], list[BudgetUse]]:
        async with operating(home) as parts:
            oversight = parts.gateway.oversight
            return await oversight.spend(operator(), first, last), await oversight.budgets(operator())

    rows, budgets = execute(work())
    groups = totals(rows, dimensions)
    total = sum(groups.values(), Usage())
    uses: list[dict[str, Any]] = [
        {
            "source": str(use.budget.source),
            "for": use.account.whose,
            "period": use.budget.period,
            "spent_usd": usd(use.balance.spent),
            "reserved_usd": usd(use.balance.reserved),
            "limit_usd": usd(use.budget.limit),
            "resets_at": iso(use.account.ends_at),
        }
        for use in budgets
    ]
    if as_json:
        shown = [
            {**dict(zip(dimensions, key, strict=True)), "calls": each.turns, **_figures(each.shown())}
            for key, each in groups.items()
        ]
        return print_json({"total": {"calls": total.turns, **total.shown()}, "rows": shown, "budgets": uses})
    lines = [*groups.items(), (("total", *[""] * (len(dimensions) - 1)), total)]
    print_table(
        [*map(str.upper, dimensions), "CALLS", "INPUT", "OUTPUT", "COST"],
        ((*key, each.turns, each.input_tokens, each.output_tokens, each.written) for key, each in lines),
    )
    if budgets:
        say("")
        print_table(
            ["BUDGET", "FOR", "PERIOD", "SPENT", "RESERVED", "LIMIT"],
            (
                (
                    use.budget.source,
                    use.account.whose,
                    use.budget.period,
                    *map(dollars, (use.balance.spent, use.balance.reserved, use.budget.limit)),
                )
                for use in budgets
            ),
        )
    return None


def _figures(shown: dict[str, Any]) -> dict[str, Any]:
    """A row says `presumed_usd` and `unmetered` only if they apply. The total always does."""
    return {name: value for name, value in shown.items() if value or name not in ("presumed_usd", "unmetered")}


def register(app: typer.Typer) -> None:
    app.command()(spend)
