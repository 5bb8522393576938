"""The command line. Each module adds its own commands, and imports what they need only when one runs."""

import sys
from typing import Annotated

import typer

from isthmus.cli import (
    accounts,
    add,
    approvals,
    audit,
    bundle,
    data,
    files,
    install,
    keys,
    mcp,
    policies,
    receipts,
    registry,
    run,
    serve,
    spend,
    tasks,
    tokens,
)
from isthmus.cli.opening import HomeOption, default_home
from isthmus.gateway.version import VERSION
from isthmus.loop import collect_less_often

_MODULES = (
    serve,
    mcp,
    run,
    files,
    policies,
    tokens,
    install,
    bundle,
    add,
    accounts,
    tasks,
    approvals,
    spend,
    audit,
    receipts,
    registry,
    keys,
    data,
)


def _version(asked: bool) -> None:
    if asked:
        print(f"isthmus {VERSION}")
        raise typer.Exit


def _before(
    home: HomeOption = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A gateway that lets chat applications, programs and other agents call your AI agents, under your rules."""
    default_home.set(home)


def main() -> None:
    collect_less_often()
    # Plain help, since the rich one shows every flag as if it took a value.
    app = typer.Typer(
        callback=_before,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    # Building every command takes a twentieth of a server's start.
    first = sys.argv[1] if sys.argv[1:] else None
    for module in (serve,) if first == "serve" else (mcp,) if first == "mcp" else _MODULES:
        module.register(app)
    app(prog_name="isthmus")
