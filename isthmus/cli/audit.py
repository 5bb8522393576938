"""`isthmus audit`."""

from __future__ import annotations

import sys
from typing import Annotated, Literal

import typer

from isthmus.cli.days import Since, Until, span
from isthmus.cli.opening import HomeOption, JsonOption, operating
from isthmus.loop import execute
from isthmus.terminal import fail, print_json, say


def export(
    form: Annotated[Literal["jsonl", "csv"], typer.Option("--format")] = "jsonl",
    since: Since = None,
    until: Until = None,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format jsonl.")] = False,
    home: HomeOption = None,
) -> None:
    """Print the audit trail."""
    from isthmus.adapters.store.audit import AuditRows
    from isthmus.gateway.audit.chain import Broken
    from isthmus.gateway.audit.export import csv_heading, csv_line, json_line

    first, last = span(since, until)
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
    """Check the audit trail, and print its head. Exits with 1 if a record was edited, removed or moved."""
    from isthmus.adapters.store.audit import AuditRows
    from isthmus.gateway.audit.chain import Broken, Link, Verifier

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
    group = typer.Typer(no_args_is_help=True, help="Export and verify the audit trail.")
    group.command()(export)
    group.command()(verify)
    app.add_typer(group, name="audit")
