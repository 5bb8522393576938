"""`isthmus explain`: what the policies say about a call."""

from __future__ import annotations

from typing import Annotated

import typer

from isthmus.cli.opening import HomeOption, JsonOption, load
from isthmus.terminal import fail, print_json, print_table, say


def explain(
    agent: Annotated[str, typer.Argument(help="A card's name, or card.tool.")],
    caller: Annotated[str, typer.Option(metavar="NAME", help="Who calls it.")] = "local",
    group: Annotated[
        list[str] | None, typer.Option(metavar="G", help="A group of the caller's. Repeat it for more.")
    ] = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
) -> None:
    """Show the policy for a call, and where each value is from."""
    from isthmus.gateway.config.problems import suggestion
    from isthmus.gateway.home.explain import explain as rows_for
    from isthmus.gateway.identity.callers import LOCAL, Caller

    catalog = load(home).catalog
    if catalog.card(agent) is None:
        fail(f'There is no agent named "{agent}".{suggestion(agent, catalog.cards)}')
    groups = [name.strip() for value in group or () for name in value.split(",")]
    if not groups and caller == LOCAL:
        groups = list(catalog.settings.auth.local_groups)
    rows = rows_for(catalog, Caller(caller, tuple(groups)), agent)
    if as_json:
        print_json([row._asdict() for row in rows])
    else:
        say(f"{agent}, called by {caller} in {'the groups ' + ', '.join(groups) if groups else 'no group'}:\n")
        print_table(["KEY", "VALUE", "FROM"], rows)


def register(app: typer.Typer) -> None:
    app.command()(explain)
