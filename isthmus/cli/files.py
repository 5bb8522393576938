"""`isthmus init`, `check` and `schema`: the commands about a home's files."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from isthmus.cli.opening import HomeOption, JsonOption, home_path
from isthmus.gateway.phrases import counted
from isthmus.loop import execute
from isthmus.terminal import fail, print_json, say


def init(directory: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put them.")]) -> None:
    """Write the starter cards and policies. Nothing is overwritten."""
    import shlex

    from isthmus.home import write_starters

    try:
        outcome = write_starters(directory.expanduser())
    except OSError as error:
        fail(f"Could not write {error.filename}: {error.strerror}.")
    for path, written in outcome:
        say(f"{'wrote' if written else 'kept '} {path}")
    say(f"\nTry it: isthmus run code-review 'console.log(1)' --home {shlex.quote(str(directory))}")


def check(
    live: Annotated[bool, typer.Option("--live", help="Also try each agent, remote and provider.")] = False,
    trial: Annotated[bool, typer.Option("--notify", help="As --live, and send a trial notification.")] = False,
    as_json: JsonOption = False,
    home: HomeOption = None,
) -> None:
    """Report every problem in the home, with its file and line."""
    from dataclasses import asdict

    from isthmus.gateway.config.problems import HomeError
    from isthmus.gateway.home.explain import unseen
    from isthmus.wiring.files import load_home

    path, unmetered = home_path(home), {}
    try:
        loaded = load_home(path)
        catalog = loaded.catalog
        problems = list(catalog.warnings)
        if trial and not catalog.settings.notify:
            fail('There is nowhere to send a trial notification. Add "notify" to isthmus.yaml.')
        if live or trial:
            from isthmus.live_checks import check_live

            problems = execute(check_live(loaded, trial=trial))
        cards, policies = counted(len(catalog.cards), "card"), counted(len(catalog.policies), "policy", "policies")
        summary = f"{path} is fine: {cards}, {policies}."
        if trial:
            summary += f" A trial notification reached {', '.join(each.url_env for each in catalog.settings.notify)}."
        unmetered = {card.name: f"{card.file}: {unseen(card)}" for card in catalog.cards.values() if card.unmetered}
    except HomeError as error:
        problems, summary = error.problems, ""
    if as_json:
        found = [asdict(problem) for problem in problems]
        print_json({"home": str(path), "ok": bool(summary), "problems": found, "unmetered": unmetered})
    else:
        say("\n".join(filter(None, [*map(str, problems), *unmetered.values(), summary])))
    raise typer.Exit(0 if summary else 2)


def schema(which: Annotated[str, typer.Argument(metavar="card|policy|settings")]) -> None:
    """Print the JSON Schema of a kind of file, for an editor."""
    from isthmus.gateway.config.problems import HomeError
    from isthmus.gateway.home.schemas import json_schemas
    from isthmus.wiring.kinds import card_classes

    try:
        schemas = json_schemas(card_classes())
    except HomeError as error:
        fail(str(error))
    if which not in schemas:
        fail(f"There are schemas for: {', '.join(schemas)}.")
    print_json(schemas[which])


def register(app: typer.Typer) -> None:
    for command in (init, check, schema):
        app.command()(command)
