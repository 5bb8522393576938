"""CSV whose text stays text when a spreadsheet opens it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_NOT_TEXT = re.compile(rf"[\d.][\d.,:/ -]*(e[+-]?\d+|%|[ap]m|{_MONTH}[\d-]*)?|{_MONTH}[ -]?\d[\d-]*|true|false", re.I)


def csv_row(cells: Iterable[object]) -> bytes:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(_inert("" if cell is None else str(cell)) for cell in cells)
    return line.getvalue().encode()


def name_cell(name: str | None) -> str | None:
    """A name that would be read as a number, a date or a truth value, such as 007 or mar-1, gets an apostrophe."""
    return f"'{name}" if name and _NOT_TEXT.fullmatch(name) else name


def _inert(cell: str) -> str:
    """A spreadsheet runs a cell that starts with a sign, and may also split one at a semicolon, a tab or a new line."""
    pieces, starting = [], True
    for char in cell:
        if starting and unicodedata.normalize("NFKC", char) in ("=", "+", "-", "@"):
            pieces.append("'")
        starting = char in ";\t\r\n" or (starting and (char.isspace() or char == '"' or not char.isprintable()))
        pieces.append(char)
    return "".join(pieces)
