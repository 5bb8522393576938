"""The options that commands share, and opening the home that they name."""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from isthmus.terminal import fail, say

if TYPE_CHECKING:
    from isthmus.gateway.home.live import Home
    from isthmus.gateway.identity.callers import Caller
    from isthmus.wiring.parts import Parts


HomeOption = Annotated[
    Path | None,
    typer.Option(
        "--home",
        metavar="DIR",
        help="The home folder. Default: ISTHMUS_HOME; this folder, if it is a home; or one in your user data.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]

default_home: ContextVar[Path | None] = ContextVar("home", default=None)
"""`--home` given before the command's name."""


def home_path(option: Path | None) -> Path:
    from isthmus.home import find_home

    try:
        return find_home(option or default_home.get())
    except OSError as error:
        fail(f"Could not set up {error.filename}: {error.strerror}.")


def name_fallback(option: Path | None) -> None:
    """For a command whose output would not show that it worked on another home than was meant."""
    from isthmus.home import chosen_home

    path = home_path(option)
    if chosen_home(option or default_home.get()) is None:
        say(f"This folder is not a home, so {path} is used. --home names another.", err=True)


def load(option: Path | None, *, settings_only: bool = False) -> Home:
    from isthmus.gateway.config.problems import HomeError
    from isthmus.wiring.files import load_home

    try:
        return load_home(home_path(option), settings_only=settings_only)
    except HomeError as error:
        fail(str(error))


def operating(
    option: Path | None, *, works: bool = False, settings_only: bool = False
) -> AbstractAsyncContextManager[Parts]:
    """The home's gateway, for a command that does one thing and leaves."""
    from isthmus.logs import start_logging
    from isthmus.wiring.core import assembled

    name_fallback(option)
    home = load(option) if works else _whole_or_settings(option, settings_only)
    start_logging(home, quiet=True)
    return assembled(home, works=works, resident=False)


def _whole_or_settings(option: Path | None, settings_only: bool) -> Home:
    """A gateway goes on with its last good files after a broken edit, so it must be possible to operate it then too."""
    from isthmus.gateway.config.problems import HomeError
    from isthmus.wiring.files import load_home

    if not settings_only:
        try:
            return load_home(home_path(option))
        except HomeError:
            say("Warning: the home has errors, so its cards and policies are left out. See `isthmus check`.", err=True)
    return load(option, settings_only=True)


def operator() -> Caller:
    """Whoever can read the home's files can do anything to it, so the operations commands act as an admin."""
    from isthmus.gateway.identity.callers import LOCAL, Caller

    return Caller(LOCAL, admin=True)
