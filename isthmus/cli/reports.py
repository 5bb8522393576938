"""`isthmus spend` and `isthmus audit`."""

from __future__ import annotations

import sys
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import typer

from gateway.clock import DAY, SECOND, iso
from gateway.policy.money import dollars, usd
from isthmus.cli.terminal import (
    HomeOption,
    JsonOption,
    execute,
    fail,
    operating,
    operator,
    print_json,
    print_table,
    say,
)

Since = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The first day, in UTC.")]
Until = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The last day, in UTC.")]


def _span(since: datetime | None, until: datetime | None) -> tuple[int, int]:
    def start(day: datetime) -> int:
        return int(day.replace(tzinfo=UTC).timestamp()) * SECOND

    if since and until and since > until:
        fail("--since is later than --until, so no day would be included.")
    return start(since) if since else 0, start(until) + DAY if until else 2**62


def spend(
    by: Annotated[str, typer.Option(help="What to group by.")] = "day,caller,agent,model",
    since: Since = None,
    until: Until = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
) -> None:
    """Report what has been spent, and how the budgets stand."""
    from gateway.policy.spend import DIMENSIONS, BudgetUse, Spend, totals
    from gateway.tasks.events import Usage

    dimensions = list(dict.fromkeys(word.strip().lower() for word in by.split(",")))
    if not set(dimensions) <= set(DIMENSIONS):
        fail(f"--by takes any of {', '.join(DIMENSIONS)}, with commas between them.")

    first, last = _span(since, until)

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
            "for": use.whose,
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
            {**dict(zip(dimensions, key, strict=True)), "calls": each.turns, **each.shown()}
            for key, each in groups.items()
        ]
        return print_json({"total": {"calls": total.turns, **total.shown()}, "rows": shown, "budgets": uses})
    lines = [*groups.items(), (("total", *[""] * (len(dimensions) - 1)), total)]
    print_table(
        [*map(str.upper, dimensions), "CALLS", "INPUT", "OUTPUT", "COST"],
        ((*key, each.turns, each.input_tokens, each.output_tokens, dollars(each.cost)) for key, each in lines),
    )
    if budgets:
        say("")
        print_table(
            ["BUDGET", "FOR", "PERIOD", "SPENT", "RESERVED", "LIMIT"],
            (
                (
                    use.budget.source,
                    use.whose,
                    use.budget.period,
                    *map(dollars, (use.balance.spent, use.balance.reserved, use.budget.limit)),
                )
                for use in budgets
            ),
        )
    return None


def export(
    form: Annotated[Literal["jsonl", "csv"], typer.Option("--format")] = "jsonl",
    since: Since = None,
    until: Until = None,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format jsonl.")] = False,
    home: HomeOption = None,
) -> None:
    """Print the audit trail."""
    from adapters.store.audit import AuditRows
    from gateway.audit.chain import Broken
    from gateway.audit.export import csv_heading, csv_line, json_line

    first, last = _span(since, until)
    as_csv, out = form == "csv" and not as_json, sys.stdout.buffer

    async def work() -> None:
        async with operating(home, settings_only=True) as parts:
            trail = AuditRows(parts.database)
            await trail.seal()
            out.write(csv_heading() if as_csv else b"")
            async for sealed in trail.sealed():
                if first <= sealed.at < last:
                    out.write(csv_line(sealed) if as_csv else json_line(sealed))

    try:
        execute(work())
    except Broken as broken:
        fail(str(broken), 1)


def verify(
    head: Annotated[str | None, typer.Option(help="A head that an earlier run printed, to check as well.")] = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
) -> None:
    """Check that no audit record has been edited, removed or moved, and print the head. Exits with 1 if one has."""
    from adapters.store.audit import AuditRows
    from gateway.audit.chain import Broken, Link, Verifier

    async def work() -> Verifier:
        lodged = None if head is None else Link.parse(head)
        async with operating(home, settings_only=True) as parts:
            trail = AuditRows(parts.database)
            await trail.seal()
            return await trail.verify(lodged)

    try:
        verified = execute(work())
    except Broken as broken:
        if as_json:
            print_json({"ok": False, "problem": str(broken)})
        fail(str(broken), 1)
    if as_json:
        print_json({"ok": True, "records": verified.count, "head": str(verified.head)})
    else:
        say(f"The chain holds: {verified.count:,} records.\nHead: {verified.head}")


def register(app: typer.Typer) -> None:
    app.command()(spend)
    group = typer.Typer(no_args_is_help=True, help="Export and verify the audit trail.")
    group.command()(export)
    group.command()(verify)
    app.add_typer(group, name="audit")
