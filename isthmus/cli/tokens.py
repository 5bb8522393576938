"""`isthmus token`."""

from __future__ import annotations

import re
from typing import Annotated, Literal

import typer

from isthmus.cli.opening import HomeOption, JsonOption
from isthmus.cli.operations import UrlOption, perform, stores_of
from isthmus.gateway.clock import DAY, HOUR, MINUTE, SECOND
from isthmus.terminal import fail, print_records, say

_UNITS = {"s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY, "y": 365 * DAY}


def _names(values: list[str] | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.strip() for value in values or () for name in value.split(",") if name.strip()))


def create(
    name: Annotated[str, typer.Argument(help="The caller that the token stands for.")],
    agents: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Only these agents. Globs work.")] = None,
    group: Annotated[
        list[str] | None, typer.Option(metavar="G", help="A group of the caller's. Repeat it for more.")
    ] = None,
    admin: Annotated[bool, typer.Option("--admin", help="May see every run, approve, and manage tokens.")] = False,
    role: Annotated[
        Literal["auditor", "finance"] | None,
        typer.Option(help="Only reads: an auditor all runs and the audit trail, and finance all spend."),
    ] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="30d", help="How long it lasts, in s, m, h, d, w or y.")
    ] = None,
    as_agent: Annotated[
        str | None, typer.Option(metavar="CARD", help="Make a key to the model endpoint for this metered card's agent.")
    ] = None,
    url: UrlOption = None,
    home: HomeOption = None,
) -> None:
    """Make a token and print it. It cannot be shown again."""
    from isthmus.adapters.operations.tokens import CreateToken

    creation = CreateToken(
        name=name,
        agents=None if agents is None else _names(agents),
        groups=_names(group),
        admin=admin,
        role=role,
        as_agent=as_agent,
        expires_in_seconds=None if expires is None else _seconds(expires),
    )
    made = perform(creation, url, stores_of(home, settings_only=not agents and as_agent is None))
    for warning in made["warnings"]:
        say(f"Warning: {warning}", err=True)
    say(made["token"])


def _seconds(expires: str) -> int:
    if not (found := re.fullmatch(r"0*([1-9][0-9]{0,5}) ?([smhdwy])", expires.strip().lower())):
        fail(f'--expires must be a number and a unit, such as 30d or 12h, not "{expires}".')
    return min(int(found[1]) * _UNITS[found[2]], 1000 * _UNITS["y"]) // SECOND


def list_tokens(as_json: JsonOption = False, url: UrlOption = None, home: HomeOption = None) -> None:
    """List the tokens, without their secrets."""
    from isthmus.adapters.operations.tokens import ListTokens

    shown = perform(ListTokens(), url, stores_of(home))["tokens"]
    print_records(shown, as_json, "There are no tokens. Make one with `isthmus token create NAME`.")


def list_grants(as_json: JsonOption = False, url: UrlOption = None, home: HomeOption = None) -> None:
    """List the OAuth clients and browsers that people have signed in."""
    from isthmus.adapters.operations.tokens import ListGrants

    print_records(perform(ListGrants(), url, stores_of(home))["grants"], as_json, "Nobody is signed in.")


def revoke(
    which: Annotated[str, typer.Argument(help="A token, a token's or a grant's id, or a caller's name.")],
    url: UrlOption = None,
    home: HomeOption = None,
) -> None:
    """Revoke a token or a grant, or all of a caller's. A token takes with it the grants that were made with it."""
    from isthmus.adapters.operations.tokens import Revoke

    revoked = perform(Revoke(which=which), url, stores_of(home))["revoked"]
    say("\n".join(f"Revoked {each['id']} ({each['caller']})." for each in revoked) or "Already revoked.")


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Make, list and revoke Bearer tokens.")
    group.command()(create)
    group.command("list")(list_tokens)
    group.command("grants")(list_grants)
    group.command()(revoke)
    app.add_typer(group, name="token")
