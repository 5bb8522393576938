"""`isthmus keys`."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from isthmus.cli.opening import HomeOption, JsonOption, load
from isthmus.cli.operations import Opening, UrlOption, perform
from isthmus.terminal import print_json, print_records, say

if TYPE_CHECKING:
    from isthmus.adapters.operations.keys import KeyStores


def _keys_of(home: Path | None) -> Opening[KeyStores]:
    @asynccontextmanager
    async def opening() -> AsyncIterator[KeyStores]:
        from isthmus.adapters.operations.keys import KeyStores
        from isthmus.adapters.store.audit import AuditRows
        from isthmus.adapters.store.public_keys import PublicKeyRows
        from isthmus.gateway.identity.signing import SigningKeys
        from isthmus.gateway.identity.vault import Vault
        from isthmus.wiring.files import state_folder
        from isthmus.wiring.store import opened

        loaded = load(home, settings_only=True)
        async with opened(loaded) as database:
            keys = SigningKeys(PublicKeyRows(database), Vault.of(state_folder(loaded.path)))
            yield KeyStores(keys, AuditRows(database))

    return opening


def list_keys(as_json: JsonOption = False, url: UrlOption = None, home: HomeOption = None) -> None:
    """List the keys that have signed Agent Cards and receipts."""
    from isthmus.adapters.operations.keys import ListKeys

    print_records(perform(ListKeys(), url, _keys_of(home))["keys"], as_json, "There are no keys.")


def rotate(as_json: JsonOption = False, url: UrlOption = None, home: HomeOption = None) -> None:
    """Sign with a new key. The old ones stay listed, so old receipts still verify."""
    from isthmus.adapters.operations.keys import RotateKey

    done = perform(RotateKey(), url, _keys_of(home))
    if as_json:
        print_json(done)
    else:
        say(f"Now signing with {done['current']}. A partner who keeps your keys in a file needs a new copy.")


def withdraw(
    key_id: Annotated[str, typer.Argument(metavar="ID")],
    as_json: JsonOption = False,
    url: UrlOption = None,
    home: HomeOption = None,
) -> None:
    """Stop listing a key that has leaked. Receipts that it signed no longer verify."""
    from isthmus.adapters.operations.keys import WithdrawKey

    done = perform(WithdrawKey(which=key_id), url, _keys_of(home))
    if as_json:
        print_json(done)
    else:
        say(f"Withdrew {done['withdrawn']}. Signing with {done['current']}.")
    if done["same_secret"]:
        say(
            "Warning: both come from the same secret key. If that is what leaked, change it, restart every replica, "
            "and then withdraw all the earlier keys.",
            err=True,
        )


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="List, rotate and withdraw the gateway's signing keys.")
    group.command("list")(list_keys)
    group.command()(rotate)
    # A key's id may start with a hyphen.
    group.command(context_settings={"ignore_unknown_options": True})(withdraw)
    app.add_typer(group, name="keys")
