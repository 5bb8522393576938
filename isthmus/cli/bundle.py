"""`isthmus bundle`."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from isthmus.cli.mcp import endpoint_of
from isthmus.cli.opening import HomeOption, load
from isthmus.gateway.phrases import counted
from isthmus.terminal import fail, say

if TYPE_CHECKING:
    from isthmus.bundling.archive import Files
    from isthmus.bundling.contents import Label

FileArgument = Annotated[Path, typer.Argument(metavar="FILE.mcpb", help="The file to write.")]
UrlOption = Annotated[
    str | None, typer.Option("--url", metavar="URL", help="Pack only a relay to the gateway running there.")
]
NameOption = Annotated[
    str | None,
    typer.Option("--name", metavar="NAME", help="A bundle updates the one of the same name. Default: the file's."),
]
VersionOption = Annotated[
    str | None, typer.Option("--version", metavar="X.Y.Z", help="The version that the application shows.")
]
IncludeOption = Annotated[
    list[Path] | None,
    typer.Option("--include", metavar="PATH", help="Also pack this file or folder of the home. Can be repeated."),
]


def bundle(
    file: FileArgument,
    url: UrlOption = None,
    name: NameOption = None,
    version: VersionOption = None,
    include: IncludeOption = None,
    home: HomeOption = None,
) -> None:
    """Pack the home, or a relay, for Claude Desktop."""
    from isthmus.bundling.archive import write_archive
    from isthmus.bundling.contents import Label, title_of

    if file.suffix.lower() != ".mcpb":
        fail("The file's name must end in .mcpb, as in team.mcpb, for Claude Desktop to open it.")
    if version is not None and not re.fullmatch(r"(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*)){2}(-[0-9A-Za-z.-]+)?", version):
        fail("--version takes three numbers, such as 1.4.0.")
    label = Label((title_of(file.stem) if name is None else name).strip(), version)
    if not (label.title and label.title.isprintable()):
        fail("The bundle needs a name that can be shown. Give one with --name.")
    if url is not None and include:
        fail("--include cannot be used with --url, since a relay holds none of the home's files.")
    files, summary = _of_home(label, home, include or []) if url is None else _of_relay(label, url)
    try:
        write_archive(Path(os.path.expanduser(file)), files)
    except OSError as error:
        fail(f"{file} was not written: {error.strerror}.")
    say(f"Wrote {file}: {summary}")
    say(f'Open it with Claude Desktop to install it. A later bundle named "{label.title}" updates it.')


def _of_relay(label: Label, url: str) -> tuple[Files, str]:
    from isthmus.bundling.cards import is_loopback
    from isthmus.bundling.contents import relay_bundle

    endpoint = endpoint_of(url)
    if is_loopback(endpoint):
        say("Warning: a loopback address means the machine that the bundle is installed on.", err=True)
    elif endpoint.startswith("http:"):
        say("Warning: with http://, each user's token crosses the network unencrypted.", err=True)
    summary = (
        f"a relay to {endpoint}.\nIt asks for a token at install. `isthmus token create NAME`, run there, makes one."
    )
    return relay_bundle(label, endpoint), summary


def _of_home(label: Label, option: Path | None, include: list[Path]) -> tuple[Files, str]:
    from isthmus.bundling.contents import home_bundle
    from isthmus.bundling.files import CannotTravel
    from isthmus.bundling.home import pack_home

    home = load(option)
    try:
        packed = pack_home(home, [Path(os.path.abspath(home.path / path)) for path in include])
    except CannotTravel as reason:
        fail(f"No bundle was written: {reason}")
    except OSError as error:
        fail(f"No bundle was written: {error.filename} cannot be read ({error.strerror}).")
    for note in packed.notes:
        say(str(note))
    cards = {card.file for card in packed.cards.values()}
    policies = {policy.file for policy in home.catalog.policies} & packed.files.keys()
    listed = {
        "Policies": sorted(Path(file).stem for file in policies),
        "Other files": sorted(packed.files.keys() - cards - policies),
        "Packages that its agents import": sorted(packed.distributions),
        "Asked for at install": [question.title for question in packed.questions],
    }
    lines = [f"{len(cards)} of {counted(len(home.catalog.cards), 'card')}."]
    lines += [f"  {heading}: {', '.join(items)}" for heading, items in listed.items() if items]
    return home_bundle(label, packed), "\n".join(lines)


def register(app: typer.Typer) -> None:
    app.command()(bundle)
