"""`isthmus accounts`."""

from __future__ import annotations

import asyncio
from typing import Annotated

import typer

from isthmus.cli.opening import HomeOption, JsonOption, operating
from isthmus.gateway.clock import iso
from isthmus.loop import execute
from isthmus.terminal import fail, print_records, say

CardArgument = Annotated[str, typer.Argument(metavar="CARD", help="A card with `oauth.grant: user`.")]


def list_accounts(
    caller: Annotated[str | None, typer.Option(metavar="NAME", help="Only this caller's.")] = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
) -> None:
    """List the accounts that callers have connected."""

    async def work() -> list[dict[str, object]]:
        async with operating(home, settings_only=True) as parts:
            return [
                {"caller": owner, "card": card, "scope": account.scope, "connected_at": iso(account.connected_at)}
                for owner, card, account in await parts.accounts.tokens.accounts.all(caller)
            ]

    print_records(execute(work()), as_json, "No account is connected.")


def connect(card: CardArgument, home: HomeOption = None) -> None:
    """Connect your own account on this machine."""
    from isthmus.following.link import ACCOUNT_SECONDS
    from isthmus.gateway.identity.callers import LOCAL
    from isthmus.gateway.signals import set_within

    async def work() -> None:
        async with operating(home) as parts:
            accounts, connected = parts.accounts, asyncio.Event()
            if accounts.connecting.card(card).grant != "user":
                fail(f'"{card}" exchanges an identity provider\'s token, which the caller local does not have.')
            accounts.tokens.on_change(lambda _, name: connected.set() if name == card else None)
            say(f"Open {accounts.links.url(card, LOCAL)} to connect.", err=True)
            if not await set_within(connected, ACCOUNT_SECONDS):
                fail(f"Nothing was connected within {ACCOUNT_SECONDS // 60} minutes.", 1)
        say(f'Connected "{card}".')

    execute(work())


def disconnect(
    card: CardArgument,
    caller: Annotated[str, typer.Option(metavar="NAME", help="Whose account.")] = "local",
    home: HomeOption = None,
) -> None:
    """Delete an account's tokens, and revoke them."""
    from isthmus.gateway.identity.callers import LOCAL

    async def work() -> bool:
        async with operating(home) as parts:
            return await parts.accounts.connecting.disconnect(card, caller, by=LOCAL)

    if not (f"{card}{caller}".isprintable() and execute(work())):
        fail(f'{caller} has no account for "{card}". See `isthmus accounts list`.')
    say(f'Disconnected "{card}" for {caller}.')


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Callers' own accounts at remotes.")
    group.command("list")(list_accounts)
    group.command()(connect)
    group.command()(disconnect)
    app.add_typer(group, name="accounts")
