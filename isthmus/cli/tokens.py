"""`isthmus token`."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from isthmus.cli.opening import HomeOption, JsonOption, load
from isthmus.gateway.clock import DAY, HOUR, MINUTE, SECOND, iso
from isthmus.gateway.names import card_of
from isthmus.loop import execute
from isthmus.terminal import fail, print_records, say

if TYPE_CHECKING:
    from isthmus.gateway.home.live import Home
    from isthmus.gateway.identity.grants import Grants
    from isthmus.gateway.identity.tokens import Tokens

T = TypeVar("T")
_UNITS = {"s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY, "y": 365 * DAY}


def _with_tokens(home: Home, work: Callable[[Tokens, Grants], Awaitable[T]]) -> T:
    from isthmus.adapters.store.oauth import GrantRows
    from isthmus.adapters.store.tokens import TokenRows
    from isthmus.gateway.identity.grants import Grants
    from isthmus.gateway.identity.tokens import Tokens
    from isthmus.wiring.store import opened

    async def session() -> T:
        async with opened(home) as database:
            return await work(Tokens(TokenRows(database)), Grants(GrantRows(database), lambda: home.catalog.settings))

    return execute(session())


def _load(option: Path | None) -> Home:
    """A leaked token must be revocable while a card is broken, so only the settings have to be sound."""
    return load(option, settings_only=True)


def _names(values: list[str] | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.strip() for value in values or () for name in value.split(",") if name.strip()))


def create(
    name: Annotated[str, typer.Argument(help="The caller that the token stands for.")],
    agents: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Only these agents. Globs work.")] = None,
    group: Annotated[
        list[str] | None, typer.Option(metavar="G", help="A group of the caller's. Repeat it for more.")
    ] = None,
    admin: Annotated[bool, typer.Option("--admin", help="May see every run and give any approval.")] = False,
    expires: Annotated[
        str | None, typer.Option(metavar="30d", help="How long it lasts, in s, m, h, d, w or y.")
    ] = None,
    as_agent: Annotated[
        str | None, typer.Option(metavar="CARD", help="Make a key to the model endpoint for this metered card's agent.")
    ] = None,
    home: HomeOption = None,
) -> None:
    """Make a token and print it. It cannot be shown again."""
    from isthmus.gateway.identity.callers import Caller

    lifetime = None
    if expires is not None:
        if not (found := re.fullmatch(r"0*([1-9][0-9]{0,5}) ?([smhdwy])", expires.strip().lower())):
            fail(f'--expires must be a number and a unit, such as 30d or 12h, not "{expires}".')
        lifetime = min(int(found[1]) * _UNITS[found[2]], 1000 * _UNITS["y"])
    scope = None if agents is None else _names(agents)
    if scope == ():
        fail("--agents names no agent. Leave it out for a token that may use them all.")
    if as_agent is not None and (scope or group or admin):
        fail("An agent's key opens only the model endpoint, so it takes no --agents, --group or --admin.")
    loaded = load(home) if scope or as_agent is not None else _load(home)
    for pattern in scope or ():
        if not any(Caller(name, agents=(card_of(pattern),)).in_scope(card) for card in loaded.catalog.cards):
            say(f'Warning: no card fits "{pattern}" yet.', err=True)
    if as_agent is not None:
        _check_metered(loaded, as_agent)
    caller = Caller(name, _names(group), admin, () if as_agent else scope, as_agent)
    print(_with_tokens(loaded, lambda tokens, _: tokens.create(caller, lifetime)))


def _check_metered(home: Home, name: str) -> None:
    from isthmus.gateway.config.problems import quoted, suggestion

    if (card := home.catalog.cards.get(name)) is None:
        fail(f"There is no card named {quoted(name)}.{suggestion(name, home.catalog.cards)}")
    if not card.metering:
        say(f'Warning: the key opens nothing until {card.file} is an a2a card with "metered".', err=True)


def list_tokens(as_json: JsonOption = False, home: HomeOption = None) -> None:
    """List the tokens, without their secrets."""
    shown = [
        {
            "id": token.id,
            "caller": token.caller.name,
            "status": token.status,
            "admin": token.caller.admin,
            "groups": token.caller.groups,
            "agents": token.caller.agents,
            "as_agent": token.caller.as_agent,
            "created_at": iso(token.created_at),
            "expires_at": token.expires_at and iso(token.expires_at),
            "last_used_at": token.used_at and iso(token.used_at),
        }
        for token in _with_tokens(_load(home), lambda tokens, _: tokens.all())
    ]
    print_records(shown, as_json, "There are no tokens. Make one with `isthmus token create NAME`.")


def list_grants(as_json: JsonOption = False, home: HomeOption = None) -> None:
    """List the OAuth clients and browsers that people have signed in."""
    shown = [
        {
            "id": grant.id,
            "caller": grant.caller.name,
            "client": grant.consent.client_name if grant.consent else None,
            "resource": grant.consent.resource if grant.consent else "console",
            "signed_in_with": grant.basis.token_id or grant.basis.issuer,
            "created_at": iso(grant.created_at),
            "expires_at": iso(grant.expires_at),
        }
        for grant in _with_tokens(_load(home), lambda _, grants: grants.live())
    ]
    print_records(shown, as_json, "Nobody is signed in.")


def revoke(
    which: Annotated[str, typer.Argument(help="A token, a token's or a grant's id, or a caller's name.")],
    home: HomeOption = None,
) -> None:
    """Revoke a token or a grant, or all of a caller's. A token takes with it the grants that were made with it."""
    from isthmus.gateway.errors import Invalid

    async def end(tokens: Tokens, grants: Grants) -> list[tuple[str, str]]:
        target = await tokens.id_of(which) or await grants.id_of(which) or which
        ended = [(grant.id, grant.caller.name) for grant in await grants.revoke(target)]
        try:
            return [(token.id, token.caller.name) for token in await tokens.revoke(target)] + ended
        except Invalid:
            if not ended:
                raise
            return ended

    if not which.isprintable():
        fail("A token, an id or a name must be printable text.")
    revoked = _with_tokens(_load(home), end)
    say("\n".join(f"Revoked {each} ({caller})." for each, caller in revoked) or "Already revoked.")


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Make, list and revoke Bearer tokens.")
    group.command()(create)
    group.command("list")(list_tokens)
    group.command("grants")(list_grants)
    group.command()(revoke)
    app.add_typer(group, name="token")
