"""Comparing one value of a call with what a rule names.

A tool may read a value more freely than a rule does: "USD" for "usd", or 100.0 for 99.99999999999999999. So each
comparison is made both ways, and where the two disagree its answer is None: it cannot be told.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import unquote
from uuid import UUID

from isthmus.gateway.json import Json
from isthmus.gateway.unicode import normalised

Truth = bool | None
Operand = bool | Decimal | str

# With a leading zero it is octal to some parsers, and a name rather than a number to most people.
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,4})?")
_MOST_DIGITS = 1000
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_UP_A_FOLDER = re.compile(r"(?:^|/)\.\.(?:/|$)")
_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "on"), "1") | dict.fromkeys(("false", "f", "no", "n", "off"), "0")


def all_of(truths: Iterable[Truth]) -> Truth:
    found = set(truths)
    if False in found:
        return False
    return None if None in found else True


def any_of(truths: Iterable[Truth]) -> Truth:
    return opposite(all_of(map(opposite, truths)))


def opposite(truth: Truth) -> Truth:
    return None if truth is None else not truth


def agreed(truths: Iterable[Truth]) -> Truth:
    """What several readings say, if they all say the same."""
    found = set(truths)
    return found.pop() if len(found) == 1 else None


def number_in(value: Json) -> Decimal | None:
    """The finite number that `value` is, or plainly spells."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    if isinstance(value, int):
        return Decimal(value) if value.bit_length() <= 3 * _MOST_DIGITS else None
    text = str(value).strip()
    return Decimal(text) if len(text) <= _MOST_DIGITS and _NUMBER.fullmatch(text) else None


def ordered(value: Json, relation: Callable[[Any, Any], bool], bound: Decimal) -> Truth:
    number = number_in(value)
    if number is None:
        return None
    return agreed([relation(number, bound), relation(float(number), float(bound))])


def like(value: Json, globs: Sequence[str]) -> Truth:
    if type(value) is int and number_in(value) is not None:
        value = str(value)
    if not isinstance(value, str) or _leaves_its_folder(value) or _may_end_early(value):
        return None
    loose = _loose(value)
    exactly = any(fnmatchcase(value, glob) for glob in globs)
    return agreed([exactly, any(fnmatchcase(loose, _loose(glob)) for glob in globs)])


class Choices:
    """The values of an `eq` or an `in`."""

    def __init__(self, operands: Sequence[Operand]) -> None:
        self._flags = {each for each in operands if isinstance(each, bool)}
        self._numbers = {each for each in operands if isinstance(each, Decimal)}
        self._rounded = {float(each) for each in self._numbers}
        self._texts = {each for each in operands if isinstance(each, str)}
        self._meanings = {_meaning(each) for each in self._texts}
        self._has_dates = any(_DATE.fullmatch(each) for each in self._texts)
        self._has_paths = any("/" in _loose(each) for each in self._texts)

    def include(self, value: Json) -> Truth:
        kinds = ((self._flags, self._flag), (self._numbers, self._number), (self._texts, self._text))
        return any_of(compare(value) for operands, compare in kinds if operands)

    def _flag(self, value: Json) -> Truth:
        # The text "false" is false to a tool that parses it, and true to one that only tests it.
        return value in self._flags if isinstance(value, bool) else None

    def _number(self, value: Json) -> Truth:
        number = number_in(value)
        return None if number is None else agreed([number in self._numbers, float(number) in self._rounded])

    def _text(self, value: Json) -> Truth:
        if not isinstance(value, str | bool) and number_in(value) is None:
            return None
        text = str(value)
        if text in self._texts:
            return True
        if _may_end_early(text):
            return None
        if (self._has_dates and not _DATE.fullmatch(text)) or (self._has_paths and _leaves_its_folder(text)):
            return None
        return None if _meaning(text) in self._meanings else False


def _plain(text: str) -> str:
    """Without what many tools overlook: case, width, escapes, space at the ends and the direction of slashes."""
    return normalised("NFKC", unquote(text)).casefold().strip().replace("\\", "/")


def _loose(text: str) -> str:
    text = _plain(text)
    return posixpath.normpath(re.sub("/+", "/", text)) if "/" in text else text


def _leaves_its_folder(text: str) -> bool:
    return bool(_UP_A_FOLDER.search(_plain(text)))


def _may_end_early(text: str) -> bool:
    """A program in C reads no further than a zero byte."""
    return "\0" in text or "%00" in text


def _meaning(text: str) -> object:
    """The same for every spelling of one UUID, number, truth value or path."""
    text = _loose(text)
    with suppress(ValueError):
        return UUID(text)
    with suppress(ValueError):
        return repr(float(_FLAGS.get(text, text)) + 0.0)
    return text
