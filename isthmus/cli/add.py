"""`isthmus add`: a card from what an agent or a server says about itself."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from isthmus.cli.add_desktop import desktop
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
HeaderOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="HEADER=VARIABLE", help="A header to send, and the variable that holds it. Repeat it for more."
    ),
]


def a2a(
    url: Annotated[
        str | None, typer.Argument(metavar="URL", help="The agent's base URL, or that of its Agent Card.")
    ] = None,
    registry: Annotated[
        str | None, typer.Option(metavar="ID", help="Its id in an ERC-8004 registry, in place of a URL.")
    ] = None,
    name: NameOption = None,
    description: DescriptionOption = None,
    token_env: TokenOption = None,
    header_env: HeaderOption = None,
    card_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Where its Agent Card is, if not at a well-known name.")
    ] = None,
    endpoint: Annotated[
        str | None, typer.Option(metavar="URL", help="Where to send requests, if its Agent Card is wrong or missing.")
    ] = None,
    card_keys: Annotated[
        str | None, typer.Option(metavar="FILE|URL", help="A JWKS. Its Agent Card must be signed with one of them.")
    ] = None,
    home: HomeOption = None,
) -> None:
    """Write a card for a remote A2A agent."""
    if registry is not None:
        from isthmus.adding.registry import addresses_of

        if url or card_url or endpoint:
            fail("With --registry, the registry says where the agent is. Leave out the URL, --card-url and --endpoint.")
        url, card_url = execute(addresses_of(load(home), registry))
    if url is None:
        fail("Give the agent's URL, or its id with --registry.")
    base, marker, _ = url.partition("/.well-known/")
    keys = {"kind": "a2a", "url": base, "card_url": card_url or (url if marker else None), "endpoint": endpoint}
    if card_keys is not None:
        keys["card_keys"] = card_keys if "://" in card_keys else str(Path(card_keys).expanduser().absolute())
    _add(home, name, description, {**keys, "token_env": token_env, "headers_env": _headers(header_env)}, " MESSAGE")


def mcp(
    target: Annotated[
        list[str],
        typer.Argument(metavar="URL | -- COMMAND...", help="The server's URL, or the command that starts it."),
    ],
    name: NameOption = None,
    description: DescriptionOption = None,
    token_env: TokenOption = None,
    header_env: HeaderOption = None,
    env: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="A plain value for the command's environment. Repeat it for more."),
    ] = None,
    pass_env: Annotated[
        list[str] | None, typer.Option(metavar="VARIABLE", help="A variable to give the command. Repeat it for more.")
    ] = None,
    home: HomeOption = None,
) -> None:
    """Write a card for an MCP server."""
    from isthmus.adding.launchers import with_environment

    if stray := next((word for word in target[: None if "://" in target[0] else 1] if word.startswith("-")), None):
        fail(f"There is no option {stray.partition('=')[0]}. See: isthmus add mcp --help")
    if re.match(r"[\w.-]+:\d+(/|$)", target[0]):
        fail("A URL starts with https:// or http://.")
    if len(target) == 1 and " " in target[0] and not (os.path.exists(target[0]) or shutil.which(target[0])):
        fail("Give the command as separate words after --, without quotes round the whole of it.")
    plain, passed = _environment(env)
    passed += _variables(pass_env)
    if "://" not in target[0]:
        where = with_environment([_anchored(word, not at) for at, word in enumerate(target)], plain, passed)
    elif len(target) == 1:
        where = {"url": target[0], "env": plain, "pass_env": passed}
    else:
        fail("Give a URL or a command, not both.")
    keys = {"kind": "mcp", **where, "token_env": token_env, "headers_env": _headers(header_env)}
    _add(home, name, description, keys, ".TOOL --data JSON")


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


def _headers(options: list[str] | None) -> dict[str, str]:
    headers = {}
    for option in options or ():
        if not (found := re.fullmatch(r"\s*([^\s=:]+)\s*[=:]\s*(\S+)\s*", option)):
            fail("--header-env takes a header and the name of a variable, as in X-API-Key=PEER_KEY.")
        headers[found[1]] = found[2]
    return headers


def _environment(options: list[str] | None) -> tuple[dict[str, str], list[str]]:
    """The values to write into the card, and the variables that it is only to name."""
    from isthmus.adding.secrecy import is_secret

    plain, passed = {}, []
    for option in options or ():
        name, equals, value = option.partition("=")
        if not re.fullmatch(r"[A-Za-z_][\w.-]*", name, re.ASCII):
            fail("--env takes a name and a value, as in LOG_LEVEL=debug.")
        if not equals:
            passed.append(name)
        elif is_secret(name, value):
            say(f"{name} looks like a secret, so the card only names it. Set it where the gateway runs.", err=True)
            os.environ[name] = value  # For the one start in which the server is asked about itself.
            passed.append(name)
        else:
            plain[name] = value
    return plain, passed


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
    say(f"Wrote {added.path}, with {added.summary}.")
    for warning in added.warnings:
        say(warning, err=True)
    say(f"Try it: isthmus run {added.path.stem}{usage}")


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Write a card from what an agent says about itself.", no_args_is_help=True)
    group.command()(a2a)
    group.command()(python)
    group.command()(desktop)
    # So that `isthmus add mcp npx -y SERVER` works without the --.
    group.command(context_settings={"ignore_unknown_options": True})(mcp)
    app.add_typer(group, name="add")
