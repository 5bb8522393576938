"""`isthmus explain` and `test`: what the policies say about a call, and whether that is what was meant."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from isthmus.cli.opening import HomeOption, JsonOption, home_path, load
from isthmus.terminal import fail, print_json, print_table, say

if TYPE_CHECKING:
    from isthmus.gateway.home.case_results import Result


def explain(
    agent: Annotated[str, typer.Argument(help="A card's name, or card.tool.")],
    caller: Annotated[str, typer.Option(metavar="NAME", help="Who calls it.")] = "local",
    group: Annotated[
        list[str] | None, typer.Option(metavar="G", help="A group of the caller's. Repeat it for more.")
    ] = None,
    arguments: Annotated[
        str | None, typer.Option(metavar="JSON", help="The call's arguments. Without them, conditions are shown.")
    ] = None,
    hint: Annotated[
        list[str] | None, typer.Option(metavar="H", help="A hint of the tool's, such as read_only. Repeat it for more.")
    ] = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
) -> None:
    """Show the policy for a call, and where each value is from."""
    from isthmus.gateway.agents.admission import supposed_call
    from isthmus.gateway.agents.card import Roster
    from isthmus.gateway.config.problems import suggestion
    from isthmus.gateway.home.case_results import supposed_caller
    from isthmus.gateway.home.explain import explain as rows_for

    catalog = load(home).catalog
    if (card := catalog.card(agent)) is None:
        fail(f'There is no agent named "{agent}".{suggestion(agent, catalog.cards)}')
    who = supposed_caller(catalog, caller, _split(group))
    call = None if arguments is None and not hint else supposed_call(card, _arguments(arguments), _hints(hint))
    if fault := Roster(catalog.cards, ()).fault(agent, whole=call is None):
        say(f"Warning: no call meets exactly these rules, since {fault}", err=True)
    rows = rows_for(catalog, who, agent, call)
    if as_json:
        print_json([row._asdict() for row in rows])
    else:
        say(f"{agent}, called by {caller} in {'the groups ' + ', '.join(who.groups) if who.groups else 'no group'}:\n")
        print_table(["KEY", "VALUE", "FROM"], rows)


def _split(values: list[str] | None) -> list[str] | None:
    return [name.strip() for value in values for name in value.split(",")] if values else None


def _arguments(text: str | None) -> dict[str, Any] | None:
    from isthmus.gateway.errors import Invalid
    from isthmus.gateway.home.document import MAX_DEPTH
    from isthmus.gateway.json import loads

    if text is None:
        return None
    advice = """--arguments takes a JSON object, such as '{"amount": 500}'."""
    try:
        arguments = loads(text.encode(errors="replace"), MAX_DEPTH)
    except Invalid as invalid:
        fail(f"{advice} {invalid}")
    return arguments if isinstance(arguments, dict) else fail(advice)


def _hints(values: list[str] | None) -> list[str] | None:
    from isthmus.gateway.policy.schema import Hint

    hints = _split(values)
    if not set(hints or ()) <= set(get_args(Hint)):
        fail(f"--hint takes any of {', '.join(get_args(Hint))}.")
    return hints


def test(as_json: JsonOption = False, home: HomeOption = None) -> None:
    """Check the policies against the cases in tests/. No agent is called."""
    from dataclasses import asdict

    from isthmus.gateway.config.problems import HomeError
    from isthmus.gateway.home.case_results import try_case
    from isthmus.gateway.home.cases import load_cases
    from isthmus.gateway.phrases import counted
    from isthmus.wiring.files import load_home

    path = home_path(home)
    try:
        catalog = load_home(path).catalog
        cases, problems = load_cases(path, catalog)
        results = [try_case(catalog, case) for case in cases]
    except HomeError as error:
        results, problems = [], error.problems
    failed = [result for result in results if result.failures]
    if as_json:
        counts = {"ok": bool(results) and not failed, "passed": len(results) - len(failed), "failed": len(failed)}
        print_json({**counts, "cases": list(map(_shown, results)), "problems": list(map(asdict, problems))})
    else:
        for problem in problems:
            say(str(problem), err=True)
        for result in failed:
            case = result.case
            say(f"{case.file}:{case.line}: {case.caller} calling {case.agent}: {', and '.join(result.failures)}.")
        if results:
            say(f"{counted(len(results), 'case')}: {len(results) - len(failed)} passed, {len(failed)} failed.")
    raise typer.Exit(1 if failed else 0 if results else 2)


def _shown(result: Result) -> dict[str, Any]:
    from isthmus.gateway.money import usd

    return {
        **result.case.model_dump(include={"file", "line", "agent", "caller", "expect"}),
        "got": result.outcome,
        "rule": result.rule,
        "max_cost_usd": usd(result.cap.value),
        "passed": not result.failures,
        "failures": result.failures,
    }


def register(app: typer.Typer) -> None:
    for command in (explain, test):
        app.command()(command)
