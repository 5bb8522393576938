"""`isthmus add`: a card from what an agent or a server says about itself."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from isthmus.cli.opening import HomeOption, load
from isthmus.loop import execute
from isthmus.terminal import fail, say

if TYPE_CHECKING:
    from isthmus.adding.cards import Added

NameOption = Annotated[str | None, typer.Option("--name", help="The card's name. Default: from the remote's own.")]
DescriptionOption = Annotated[str | None, typer.Option(help="What it does. Default: the remote's own words.")]
TokenOption = Annotated[
    str | None, typer.Option(metavar="VARIABLE", help="The environment variable that holds its Bearer token.")
]


def a2a(
    url: Annotated[str, typer.Argument(metavar="URL", help="The agent's base URL, or that of its Agent Card.")],
    name: NameOption = None,
    description: DescriptionOption = None,
    token_env: TokenOption = None,
    card_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Where its Agent Card is, if not at a well-known name.")
    ] = None,
    endpoint: Annotated[
        str | None, typer.Option(metavar="URL", help="Where to send requests, if its Agent Card is wrong or missing.")
    ] = None,
    home: HomeOption = None,
) -> None:
    """Write a card for a remote A2A agent."""
    base, marker, _ = url.partition("/.well-known/")
    keys = {"kind": "a2a", "url": base, "card_url": card_url or (url if marker else None), "endpoint": endpoint}
    _add(home, name, description, {**keys, "token_env": token_env}, " MESSAGE")


def mcp(
    target: Annotated[
        list[str],
        typer.Argument(metavar="URL | -- COMMAND...", help="The server's URL, or the command that starts it."),
    ],
    name: NameOption = None,
    description: DescriptionOption = None,
    token_env: TokenOption = None,
    pass_env: Annotated[
        list[str] | None, typer.Option(metavar="VARIABLE", help="A variable to give the command. Repeat it for more.")
    ] = None,
    home: HomeOption = None,
) -> None:
    """Write a card for an MCP server."""
    if stray := next((word for word in target[: None if "://" in target[0] else 1] if word.startswith("-")), None):
        fail(f"There is no option {stray.partition('=')[0]}. See: isthmus add mcp --help")
    if re.match(r"[\w.-]+:\d+(/|$)", target[0]):
        fail("A URL starts with https:// or http://.")
    if len(target) == 1 and " " in target[0] and not (os.path.exists(target[0]) or shutil.which(target[0])):
        fail("Give the command as separate words after --, without quotes round the whole of it.")
    if "://" not in target[0]:
        where: dict[str, Any] = {"command": [_anchored(word, not at) for at, word in enumerate(target)]}
    elif len(target) == 1:
        where = {"url": target[0]}
    else:
        fail("Give a URL or a command, not both.")
    _add(
        home,
        name,
        description,
        {"kind": "mcp", **where, "token_env": token_env, "pass_env": _variables(pass_env)},
        ".TOOL --data JSON",
    )


def python(
    entry: Annotated[str, typer.Argument(metavar="FILE:NAME", help="The file, and the agent's name in it.")],
    name: Annotated[str | None, typer.Option("--name", help="The card's name. Default: from the file's.")] = None,
    description: Annotated[str | None, typer.Option(help="What it does. Default: the agent's own words.")] = None,
    interpreter: Annotated[
        str | None, typer.Option(metavar="PYTHON", help="Its Python. Default: that of a .venv above the file.")
    ] = None,
    pass_env: Annotated[
        list[str] | None, typer.Option(metavar="VARIABLE", help="A variable to give the agent. Repeat it for more.")
    ] = None,
    home: HomeOption = None,
) -> None:
    """Write a card for a framework's agent or an async function."""
    from isthmus.adding.python import add_python

    keys = {"kind": "python", "entry": entry, "interpreter": interpreter, "pass_env": _variables(pass_env)}
    _report(execute(add_python(load(home), name, description, _given(keys))), " MESSAGE")


def _variables(options: list[str] | None) -> list[str]:
    return [variable for value in options or () for variable in value.split(",")]


def _given(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value}


def _anchored(word: str, program: bool) -> str:
    """The command will not be run from this folder, so a word that is plainly a path here is made absolute."""
    path = Path(word)
    spelled_as_path = path.name != word or word == ".." or (path.suffix and not program)
    try:
        return str(path.absolute()) if word and spelled_as_path and path.exists() else word
    except (OSError, ValueError):
        return word


def _add(option: Path | None, name: str | None, description: str | None, keys: dict[str, Any], usage: str) -> None:
    import logging

    from isthmus.adding.remotes import add_card

    # A failure is printed as the command's own error, and would otherwise be logged just above it.
    logging.getLogger("isthmus.adapters.mcp.client.connection").setLevel(logging.ERROR)
    _report(execute(add_card(load(option), name, description, _given(keys))), usage)


def _report(added: Added, usage: str) -> None:
    for warning in added.warnings:
        say(warning, err=True)
    say(f"Wrote {added.path}, with {added.summary}.\nTry it: isthmus run {added.path.stem}{usage}")


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Write a card from what an agent says about itself.", no_args_is_help=True)
    group.command()(a2a)
    group.command()(python)
    # So that `isthmus add mcp npx -y SERVER` works without the --.
    group.command(context_settings={"ignore_unknown_options": True})(mcp)
    app.add_typer(group, name="add")
