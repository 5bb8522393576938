"""Printing text that others wrote, and failing clearly."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import NoReturn

import typer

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


def print_records(shown: Sequence[Mapping[str, object]], as_json: bool, empty: str) -> None:
    if as_json:
        return print_json(shown)
    if not shown:
        return say(empty)
    return print_table([key.upper() for key in shown[0]], ([_cell(value) for value in row.values()] for row in shown))


def _cell(value: object) -> str:
    if isinstance(value, tuple | list):
        return ",".join(value) or "-"
    return "yes" if value is True else str(value) if value else "-"
