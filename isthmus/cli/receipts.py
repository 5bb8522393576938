"""`isthmus receipt`."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from isthmus.cli.opening import HomeOption, JsonOption, operating
from isthmus.cli.operations import Opening, UrlOption, download_to
from isthmus.gateway.money import cost_written
from isthmus.gateway.phrases import counted
from isthmus.loop import execute
from isthmus.terminal import fail, print_json, say

if TYPE_CHECKING:
    from isthmus.gateway.identity.signatures import Jwk
    from isthmus.gateway.receipts.issuing import Receipts


def receipts_of(home: Path | None) -> Opening[Receipts]:
    @asynccontextmanager
    async def opening() -> AsyncIterator[Receipts]:
        from isthmus.wiring.receipts import receipts

        # The cards are loaded too, since they name the secrets to redact.
        async with operating(home) as parts:
            yield receipts(parts)

    return opening


def create(
    task_id: Annotated[str, typer.Argument(metavar="TASK")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Where to write it. Default: stdout.")] = None,
    for_caller: Annotated[bool, typer.Option("--for-caller", help="Show only what the run's caller may read.")] = False,
    with_secrets: Annotated[
        bool, typer.Option("--with-secrets", help="Show the keys and tokens that were sent, unredacted.")
    ] = False,
    lodge: Annotated[bool, typer.Option("--lodge", help="Put its salted hash on the home's chain and IPFS.")] = False,
    publish: Annotated[
        bool,
        typer.Option("--publish-transcript", help="With --lodge: put the whole receipt on IPFS, public for ever."),
    ] = False,
    url: UrlOption = None,
    home: HomeOption = None,
) -> None:
    """Write a signed record of a finished run. It says what was said, by which cards, its cost and who approved."""
    from isthmus.adapters.operations.receipts import CreateReceipt
    from isthmus.cli.lodging import check_replaceable, create_lodged

    if publish and (with_secrets or not lodge):
        fail("--publish-transcript needs --lodge, and cannot go with --with-secrets.")
    if lodge:
        if out is None or url is not None:
            fail("--lodge needs --out FILE. It uses the home's own wallet and keys, so it cannot go with --url.")
        options = {"for_caller": for_caller, "with_secrets": with_secrets, "publish": publish}
        execute(create_lodged(home, task_id, out, **options))
        return
    if out is not None:
        check_replaceable(out)
    chunks: list[bytes] = []
    asked = CreateReceipt(id=task_id, for_caller=for_caller, with_secrets=with_secrets)
    download_to(chunks.append, asked, url, receipts_of(home))
    if out is None:
        sys.stdout.buffer.writelines(chunks)
    else:
        _save(out, b"".join(chunks))
        say(f"Wrote {out}.")


def _save(path: Path, content: bytes) -> None:
    """A new file is for its owner alone, as the database that it was read from is."""
    try:
        path.touch(0o600)
        path.write_bytes(content)
    except OSError as error:
        fail(f"{path}: {error.strerror}.")


def verify(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    keys: Annotated[
        str, typer.Option(metavar="URL", help="The signer's keys: a gateway's address, a JWKS URL or a JWKS file.")
    ],
    revealed: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A fuller receipt of the run, to check against this one.")
    ] = None,
    rpc_url: Annotated[
        str | None, typer.Option(metavar="URL", help="A node of the chain that it was lodged on, to check that too.")
    ] = None,
    ipfs_url: Annotated[
        str | None, typer.Option(metavar="URL", help="An IPFS node's RPC API, to check what was put there.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Check a receipt, with no home. Exits with 1 if it was changed or these keys did not sign it."""
    from isthmus.cli.lodged import check_lodged, described
    from isthmus.gateway.receipts import document
    from isthmus.gateway.receipts.disclosure import check_revealed, check_shown

    contents = {path: _content(path) for path in (file, revealed) if path}
    listed, source = execute(_keys_at(keys))
    checking = file
    try:
        receipt = document.read(contents[file])
        verdict: dict[str, object] = {"ok": True, "keys": source, "key_id": document.verify(receipt, listed)}
        check_shown(receipt)
        lodging = verdict["lodging"] = check_lodged(receipt, rpc_url, ipfs_url)
        if revealed:
            checking = revealed
            fuller = document.read(contents[revealed])
            document.verify(fuller, listed)
            shown, hidden = check_revealed(receipt, fuller)
            verdict |= {"revealed": shown, "hidden": hidden}
    except document.Unverified as unverified:
        if as_json:
            print_json({"ok": False, "keys": source, "problem": str(unverified)})
        fail(f"{checking} does not verify with the keys at {source}. {unverified}", 1)
    if as_json:
        return print_json(verdict | {"task_id": receipt["task_id"], "salted_hash": document.salted_hash(receipt)})
    say(f"{file} is unchanged, and was signed with the key {_one_line(verdict['key_id'])} at {source}.")
    task_id, agent, caller, state = (_one_line(receipt[name]) for name in ("task_id", "agent", "caller", "state"))
    say(f"Task {task_id}: {agent} for {caller}, {state}, {cost_written(receipt['usage'])}")
    for line in described(receipt, lodging):
        say(line)
    if revealed:
        say(
            f"{revealed} has the same hashes of what was said, and shows {shown} of the "
            f"{counted(hidden, 'thing')} that {file} hides. Their costs, states and decisions were not compared."
        )
    return None


def _one_line(stated: object) -> str:
    """The signer's words must not pass for a line of the verdict."""
    return " ".join(str(stated).split())[:100]


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        fail(f"{path}: {error.strerror}.")


async def _keys_at(source: str) -> tuple[list[Jwk], str]:
    """Keys that cannot be had end the command with 2, since that says nothing of the receipt."""
    from isthmus.adapters.http.failures import HttpError
    from isthmus.adapters.http.key_sets import find_keys
    from isthmus.following.remote import gateway_address
    from isthmus.gateway.errors import Invalid
    from isthmus.gateway.identity.key_files import is_url, read_keys

    try:
        if is_url(source):
            return await find_keys(gateway_address(source))
        return read_keys(Path(source)), source
    except (Invalid, HttpError) as error:
        advice = "--keys takes a gateway's address, such as https://agents.example.com, a JWKS URL or a JWKS file."
        raise Invalid(f"The keys at {source} could not be read. {error} {advice}") from None


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Make and check signed records of finished runs.")
    group.command()(create)
    group.command()(verify)
    app.add_typer(group, name="receipt")
