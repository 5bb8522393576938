"""`isthmus add desktop`: cards for the servers that Claude Desktop already has."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from isthmus.cli.opening import HomeOption, load
from isthmus.terminal import fail, say

if TYPE_CHECKING:
    from isthmus.adding.desktop import Outcome


def desktop(
    config: Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help="The file to read. Default: the application's own.")
    ] = None,
    home: HomeOption = None,
) -> None:
    """Write a card for each MCP server in Claude Desktop's file."""
    from isthmus.adding.desktop import DesktopImport
    from isthmus.client_config import Unusable, desktop_config, servers_in

    path = Path(os.path.expanduser(config or desktop_config(sys.platform, os.environ, Path.home())))
    try:
        servers = servers_in(path)
    except Unusable as cause:
        fail(f"No card was written from {path}: {cause}.")
    except OSError as error:
        fail(f"Cannot read {path}: {error.strerror}. Name the file with --config.")
    if not servers:
        say(f'{path} lists no server under "mcpServers".')
        return
    outcomes = DesktopImport(load(home), servers).run()
    for outcome in outcomes:
        _report(outcome)
    if with_cards := [outcome for outcome in outcomes if outcome.state in ("written", "present")]:
        _advise(with_cards, path)
    elif any(outcome.state == "failed" for outcome in outcomes):
        raise typer.Exit(1)


def _name(outcome: Outcome) -> str:
    from isthmus.adding.cards import tidy

    return f'"{tidy(outcome.server)[:100]}"'


def _report(outcome: Outcome) -> None:
    if outcome.state == "written":
        say(f"Wrote {outcome.detail} for {_name(outcome)}.")
    elif outcome.state == "present":
        say(f"{_name(outcome)} has a card already: {outcome.detail}.")
    else:
        say(f"Left out {_name(outcome)}. {outcome.detail}", err=outcome.state == "failed")
    if outcome.note:
        say(f"  {outcome.note}")


def _advise(outcomes: list[Outcome], path: Path) -> None:
    sources: dict[str, str] = {}
    for outcome in outcomes:
        for variable, source in outcome.needed:
            sources.setdefault(variable, f"{_name(outcome)}: {source}" if source else _name(outcome))
    if sources:
        say("\nWhat looked like a secret was kept out of the cards. Read them before you share them.")
        say(f"Set these variables where the gateway runs, to the values in {path}:")
        width = max(map(len, sources))
        for variable, source in sources.items():
            say(f"  {variable:{width}}  {source}")
    options = "".join(f" --env {variable}" for variable in ("PATH", *sources))
    say("\nThen try the servers, and give Claude Desktop the gateway:")
    say(f"  isthmus check --live\n  isthmus install claude-desktop{options}")
    say("Remove the servers from its file once they work. Until then it also calls them directly, outside any policy.")
