"""Searching and converting a long text a window at a time, since one call into C would keep every thread waiting."""

import codecs
import re
from collections.abc import Iterator, Mapping

from isthmus.gateway.offload import give_way

WINDOW = 65_536


def starts(length: int, step: int = WINDOW) -> Iterator[int]:
    """Where each window begins. The event loop has its turn between them."""
    for start in range(0, length, step):
        if start:
            give_way()
        yield start


def windows(text: str) -> Iterator[str]:
    return (text[start : start + WINDOW] for start in starts(len(text)))


def translated(text: str, table: Mapping[int, str | int | None]) -> str:
    if len(text) <= WINDOW:
        return text.translate(table)
    return "".join([window.translate(table) for window in windows(text)])


def decoded(content: bytes, encoding: str, errors: str = "strict") -> str:
    pieces = (content[start : start + WINDOW] for start in starts(len(content)))
    return "".join(codecs.iterdecode(pieces, encoding, errors))


def found_in(text: str, pattern: re.Pattern[str], reach: int, start: int = 0) -> Iterator[re.Match[str]]:
    """As `finditer`, for a pattern that `reach` characters are enough to match, wherever it matches at all."""
    return pattern.finditer(text, start) if len(text) <= WINDOW else _found_in_long(text, pattern, reach, start)


def _found_in_long(text: str, pattern: re.Pattern[str], reach: int, start: int) -> Iterator[re.Match[str]]:
    while len(text) - start > WINDOW + reach:
        give_way()
        near = pattern.search(text, start, start + WINDOW + reach)
        if near and near.start() < start + WINDOW and (found := pattern.match(text, near.start())):
            yield found
            start = found.end()
        else:
            start += WINDOW
    yield from pattern.finditer(text, start)
