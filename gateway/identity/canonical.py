"""The one way of writing a JSON value that is hashed or signed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from decimal import Decimal

import msgspec

from isthmus.gateway.json import Json, encode
from isthmus.gateway.offload import give_way

Number = int | float | Decimal


def rfc8785(value: Json) -> bytes:
    """RFC 8785. Raises `ValueError` for an integer that a double cannot hold, since others would share its form."""
    return b"".join(_pieces(value, _double))


def exact(value: Json) -> bytes:
    """RFC 8785, except that no two numbers share a form: no digit is rounded away, and `1.0` is not `1`."""
    return b"".join(_pieces(value, _unrounded))


def _pieces(value: Json, number: Callable[[Number], str]) -> Iterator[bytes]:
    if isinstance(value, dict):
        yield b"{"
        # Code units, by which a character past U+FFFF comes before U+E000.
        for position, name in enumerate(sorted(value, key=lambda name: name.encode("utf-16-be"))):
            yield b"," * bool(position) + msgspec.json.encode(name) + b":"
            yield from _pieces(value[name], number)
        yield b"}"
    elif isinstance(value, list | tuple):
        yield b"["
        for position, item in enumerate(value):
            yield b"," * bool(position)
            yield from _pieces(item, number)
        yield b"]"
    elif isinstance(value, Number) and not isinstance(value, bool):
        yield number(value).encode()
    else:
        yield encode(value)
    give_way()


def _double(number: Number) -> str:
    if isinstance(number, int) and abs(number) > 2**53:
        raise ValueError("An integer is too large to be signed.")
    return _as_javascript(Decimal(str(number))) if number else "0"


def _unrounded(number: Number) -> str:
    if isinstance(number, int):
        return str(number)
    written = _as_javascript(Decimal(str(number)))
    return written if "." in written or "e" in written else f"{written}.0"


def _as_javascript(number: Decimal) -> str:
    """The number's digits, laid out as ECMAScript's `Number::toString` does."""
    if not number.is_finite():
        raise ValueError(f"JSON has no {number}.")
    sign = "-" * number.is_signed()
    digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    point = number.adjusted() + 1
    if not digits:
        return f"{sign}0"
    if not -6 < point <= 21:
        return f"{sign}{digits[0]}{'.' * (len(digits) > 1)}{digits[1:]}e{point - 1:+}"
    if point <= 0:
        return f"{sign}0.{'0' * -point}{digits}"
    return f"{sign}{digits[:point].ljust(point, '0')}{'.' * (len(digits) > point)}{digits[point:]}"
