"""`isthmus audit`."""

from __future__ import annotations

from typing import Annotated, Literal

import typer

from isthmus.cli.days import Since, Until, day
from isthmus.cli.opening import HomeOption, JsonOption
from isthmus.cli.operations import UrlOption, perform, print_download, stores_of
from isthmus.gateway.phrases import counted
from isthmus.terminal import fail, print_json, say


def export(
    form: Annotated[Literal["jsonl", "csv"], typer.Option("--format")] = "jsonl",
    since: Since = None,
    until: Until = None,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format jsonl.")] = False,
    url: UrlOption = None,
    home: HomeOption = None,
) -> None:
    """Print the audit trail."""
    from isthmus.adapters.operations.audit import ExportAudit
    from isthmus.gateway.audit.chain import Broken

    export = ExportAudit(format="jsonl" if as_json else form, since=day(since), until=day(until))
    try:
        print_download(export, url, stores_of(home))
    except Broken as broken:
        fail(str(broken), 1)


def verify(
    head: Annotated[str | None, typer.Option(help="A head that an earlier run printed, to check as well.")] = None,
    as_json: JsonOption = False,
    url: UrlOption = None,
    home: HomeOption = None,
) -> None:
    """Check the audit trail, and print its head. Exits with 1 if a record was edited, removed or moved."""
    from isthmus.adapters.operations.audit import VerifyAudit

    verdict = perform(VerifyAudit(head=head), url, stores_of(home))
    if as_json:
        print_json(verdict)
    if not verdict["ok"]:
        fail(verdict["problem"], 1)
    if not as_json:
        say(f"The chain holds: {counted(verdict['records'], 'record')}.\nHead: {verdict['head']}")


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Export and verify the audit trail.")
    group.command()(export)
    group.command()(verify)
    app.add_typer(group, name="audit")
