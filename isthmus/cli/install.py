"""`isthmus install`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import typer

from isthmus.cli.mcp import TOKEN_VARIABLE, UrlOption, endpoint_of
from isthmus.cli.opening import HomeOption, load
from isthmus.terminal import fail, say

ConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="The file to change. Default: the application's own.")
]
EnvOption = Annotated[
    list[str] | None,
    typer.Option("--env", metavar="NAME", help="Copy this variable's present value into the entry. Can be repeated."),
]

_NEEDED_IF_SET = ("ANTHROPIC_BASE_URL", "ISTHMUS_DATABASE", "ISTHMUS_SECRET_KEY")
_READ_BY_POSTGRES = (
    *("PGHOST", "PGPORT", "PGDATABASE", "PGUSER", "PGPASSWORD", "PGPASSFILE", "PGSERVICE", "PGSERVICEFILE"),
    *("PGSSLMODE", "PGSSLROOTCERT", "PGSSLCERT", "PGSSLKEY"),
)


def claude_desktop(
    config: ConfigOption = None, url: UrlOption = None, env: EnvOption = None, home: HomeOption = None
) -> None:
    """Add the gateway to Claude Desktop."""
    from isthmus.client_config import desktop_config

    path = config or desktop_config(sys.platform, os.environ, Path.home())
    if lacking := _install(path, url, env or [], home, {}):
        say(f"Claude Desktop passes on none of your shell's variables, and the entry lacks {_advice(lacking)}")
    say("Quit Claude Desktop and start it again.")


def claude_code(
    config: ConfigOption = None, url: UrlOption = None, env: EnvOption = None, home: HomeOption = None
) -> None:
    """Add the gateway to Claude Code, for all your projects."""
    from isthmus.client_config import code_config

    if lacking := _install(config or code_config(os.environ, Path.home()), url, env or [], home, {"type": "stdio"}):
        say(f"Unless they are set where you start Claude Code, the entry needs these variables: {_advice(lacking)}")
    say("Start Claude Code again.")


def _install(path: Path, url: str | None, names: list[str], home: Path | None, extra: dict[str, str]) -> list[str]:
    """Returns the variables that the process needs and the entry does not give."""
    from isthmus.client_config import ENTRY, ClientConfig, Unusable

    for name in names:
        if "=" in name:
            fail(f"--env takes only a name. Set {name.partition('=')[0]} in this shell, and its value is copied.")
        if not os.environ.get(name):
            fail("A variable that --env names is not set in this shell, so there is nothing to copy.")
    if url is None:
        loaded = load(home)
        where = ["--home", str(loaded.path)]
        needed = [name for card in loaded.catalog.cards.values() for name in _variables(card.model_dump())]
        needed += [name for name in _NEEDED_IF_SET if os.environ.get(name)]
        if loaded.catalog.settings.database or "ISTHMUS_DATABASE" in needed:
            needed += [name for name in _READ_BY_POSTGRES if os.environ.get(name)]
    else:
        where, needed = ["--url", endpoint_of(url)], [TOKEN_VARIABLE]

    path = Path(os.path.expanduser(path)).absolute()
    try:
        config = ClientConfig(path)
        entry = config.entry
        before = _served(entry.get("args"))
        # Resolving the interpreter's link would lead out of the virtual environment.
        entry.update(extra, command=os.path.abspath(sys.executable), args=["-P", "-m", "isthmus", "mcp", *where])
        entry.pop("url", None)
        if names:
            entry["env"] = {**(entry.get("env") or {}), **{name: os.environ[name] for name in names}}
        if config.changed:
            backup = config.save(private=bool(names))
            say(f'Wrote the entry "{ENTRY}" to {path}.' + (f" The file as it was is {backup}." if backup else ""))
        else:
            say(f'The entry "{ENTRY}" in {path} is up to date.')
    except Unusable as cause:
        fail(f"{path} was left as it is: {cause}. Mend it, then run this again.")
    except OSError as error:
        fail(f"{path} was left as it is: {error.strerror}.")
    say(f"It serves {where[1]}.")
    if before not in (None, where[1]):
        say(f"It no longer serves {before}.", err=True)
    if any(part.startswith("archive-v") for part in Path(sys.prefix).parts):
        say("This copy of isthmus is in uv's cache, which may be emptied. `uv tool install` makes one that lasts.")
    return sorted(set(needed) - set(entry.get("env") or ()))


def _served(args: object) -> object:
    """The home or the URL that an entry's arguments name, if any."""
    pairs = pairwise(args if isinstance(args, list) else ())
    return next((value for option, value in pairs if option in ("--home", "--url")), None)


def _variables(keys: dict[str, Any]) -> Iterator[str]:
    """The environment variables that a card relies on."""
    for key, value in keys.items():
        if key == "oauth" and value:
            yield from _variables(value)
        elif key == "headers_env" and value:
            yield from value.values()
        elif key.endswith("_env") and value:
            yield from [value] if isinstance(value, str) else value
        elif key == "command" and value:
            yield "PATH"


def _advice(lacking: list[str]) -> str:
    options = " ".join(f"--env {name}" for name in lacking)
    return (
        f"{', '.join(lacking)}.\n"
        f"To copy them from this shell into that file, as plain text, run this again with: {options}\n"
        'Or write them under "env" in the entry. Installing again keeps them.'
    )


def register(app: typer.Typer) -> None:
    install = typer.Typer(help="Add the gateway to an MCP client.", no_args_is_help=True)
    install.command()(claude_desktop)
    install.command()(claude_code)
    app.add_typer(install, name="install")
