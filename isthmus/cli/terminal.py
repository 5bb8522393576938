"""What the commands share: finding the home, failing clearly, and printing text that others wrote."""

from __future__ import annotations

import atexit
import gc
import re
import sys
from collections.abc import Coroutine, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TypeVar

import typer

if TYPE_CHECKING:
    from gateway.home.live import Home
    from gateway.identity.callers import Caller
    from isthmus.wiring.parts import Parts

T = TypeVar("T")

HomeOption = Annotated[
    Path | None,
    typer.Option("--home", metavar="DIR", help="The home folder. Default: ISTHMUS_HOME, or this one if it has cards/."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]

default_home: ContextVar[Path | None] = ContextVar("home", default=None)
"""`--home` given before the command's name."""

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def tame(text: str) -> str:
    """Text with nothing left in it that could steer a terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def say(text: str, *, err: bool = False) -> None:
    stream = sys.stderr if err else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(tame(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def fail(text: str, code: int = 2) -> NoReturn:
    say(text, err=True)
    raise typer.Exit(code)


def print_json(value: object) -> None:
    import json

    print(json.dumps(value, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns, never cut short, so that an id can be copied or piped whole."""
    lines = [[" ".join(tame(str(cell)).split()) for cell in row] for row in (headings, *rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(headings))]
    for line in lines:
        say("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def home_path(option: Path | None) -> Path:
    from isthmus.home import find_home

    try:
        return find_home(option or default_home.get())
    except OSError as error:
        fail(f"Could not set up {error.filename}: {error.strerror}.")


def load(option: Path | None, *, settings_only: bool = False) -> Home:
    from gateway.home.problems import HomeError
    from isthmus.wiring.files import load_home

    try:
        return load_home(home_path(option), settings_only=settings_only)
    except HomeError as error:
        fail(str(error))


def execute(work: Coroutine[Any, Any, T]) -> T:
    """Runs a command's work. What the gateway refuses is printed as it is, with no traceback."""
    import asyncio

    from gateway.errors import Refusal, Unavailable

    # At Python's own threshold the collector runs inside every request, and mostly finds what is still in use.
    gc.set_threshold(20_000, 10, 10)
    atexit.register(gc.freeze)  # Or exiting spends up to a second taking the SDKs apart.
    try:
        from uvloop import new_event_loop
    except ImportError:
        from asyncio import new_event_loop  # type: ignore[assignment]
    try:
        with asyncio.Runner(loop_factory=new_event_loop) as runner:
            return runner.run(work)
    except Refusal as refusal:
        fail(str(refusal), 1 if isinstance(refusal, Unavailable) else 2)
    except OSError as error:
        if error.filename is None:
            raise
        fail(f"{error.filename}: {error.strerror}.")


def operating(
    option: Path | None, *, works: bool = False, settings_only: bool = False
) -> AbstractAsyncContextManager[Parts]:
    """The home's gateway, for a command that does one thing and leaves."""
    from isthmus.logs import start_logging
    from isthmus.wiring.core import assembled

    home = load(option) if works else _whole_or_settings(option, settings_only)
    start_logging(home, quiet=True)
    return assembled(home, works=works, resident=False)


def _whole_or_settings(option: Path | None, settings_only: bool) -> Home:
    """A gateway goes on with its last good files after a broken edit, so it must be possible to operate it then too."""
    from gateway.home.problems import HomeError
    from isthmus.wiring.files import load_home

    if not settings_only:
        try:
            return load_home(home_path(option))
        except HomeError:
            say("Warning: the home has errors, so its cards and policies are left out. See `isthmus check`.", err=True)
    return load(option, settings_only=True)


def operator() -> Caller:
    """Whoever can read the home's files can do anything to it, so the operations commands act as an admin."""
    from gateway.identity.callers import LOCAL, Caller

    return Caller(LOCAL, admin=True)
