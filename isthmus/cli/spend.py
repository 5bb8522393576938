"""`isthmus spend`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from isthmus.cli.days import Since, Until, day
from isthmus.cli.opening import HomeOption, JsonOption
from isthmus.cli.operations import UrlOption, gateway_of, perform, print_download
from isthmus.gateway.money import cost_written, dollars, from_usd
from isthmus.terminal import fail, print_json, print_table, say

_COUNTS = ("calls", "input_tokens", "output_tokens")


def spend(
    by: Annotated[str, typer.Option(help="What to group by.")] = "day,caller,agent,model",
    since: Since = None,
    until: Until = None,
    as_json: JsonOption = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, without the total and the budgets.")] = False,
    url: UrlOption = None,
    home: HomeOption = None,
) -> None:
    """Report what has been spent, and how the budgets stand."""
    from isthmus.adapters.operations.spend import ExportSpend, ShowSpend, dimensions_in

    opening = gateway_of(home, settings_only=False)
    if as_csv and as_json:
        fail("Choose one of --csv and --json.")
    if as_csv:
        return print_download(ExportSpend(by=by, since=day(since), until=day(until)), url, opening)
    report = perform(ShowSpend(by=by, since=day(since), until=day(until)), url, opening)
    if as_json:
        return print_json(report)
    dimensions = dimensions_in(by)
    rows = [*report["rows"], {dimensions[0]: "total", **report["total"]}]
    print_table(
        [*map(str.upper, dimensions), "CALLS", "INPUT", "OUTPUT", "COST"],
        ([*(row.get(name, "") for name in (*dimensions, *_COUNTS)), cost_written(row)] for row in rows),
    )
    if report["budgets"]:
        say("")
        print_table(["BUDGET", "FOR", "PERIOD", "SPENT", "RESERVED", "LIMIT"], map(_budget_cells, report["budgets"]))
    return None


def _budget_cells(use: dict[str, Any]) -> list[str]:
    amounts = [dollars(from_usd(use[f"{name}_usd"])) for name in ("spent", "reserved", "limit")]
    return [use["source"], use["for"], use["period"], *amounts]


def register(app: typer.Typer) -> None:
    app.command()(spend)
