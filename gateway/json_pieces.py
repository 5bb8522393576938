"""Decoding long JSON in many short calls into the library, between which other threads can run."""

import random
import re
from contextlib import suppress
from typing import Any

import msgspec

from isthmus.gateway.offload import give_way

PIECE = 600_000
"""Bytes for one call into the library. A multiple of three, so that pieces of base64 join up."""
LEVELS = 12
"""Each level that is split is read once more, so deeper ones are taken whole."""
POSITION = re.compile(r"\(byte (\d+)\)")
"""In the library's errors."""

_RUN = 32_000
"""Bytes of a long array or object that are decoded together."""
_OPENING = re.compile(rb"[ \t\r\n]*([\[{])[ \t\r\n]*+(?![\]}])")
_COMMA = re.compile(rb",")
_LIKELY_COMMA = re.compile(rb"[\]}],")
_NEAR = 300
_TRIES = 8
_random = random.Random()
_check = msgspec.json.Decoder(msgspec.Raw).decode


def decode(body: bytes | bytearray) -> Any:
    """As `msgspec.json.decode`."""
    if len(body) <= PIECE:
        return msgspec.json.decode(body)
    _check(body)
    return _value(memoryview(body), LEVELS)


def _value(view: memoryview, levels: int) -> Any:
    opening = _OPENING.match(view) if len(view) > PIECE and levels else None
    if opening is None:
        return msgspec.json.decode(view)
    whole: Any = {} if opening[1] == b"{" else []
    start, singly_until = opening.end(), 0
    while view[start - 1] not in b"]}":
        give_way()
        if start < singly_until:
            start = _add_one(whole, view, start, levels - 1)
        elif end := _add_run(whole, view, start):
            start = end
        else:
            singly_until = start + _RUN
    return whole


def _add_run(whole: Any, view: memoryview, start: int) -> int | None:
    """Adds the members up to a comma that lies between two of them, and returns where the next begins.

    It tries commas at random. Where the members are many, so are the right commas, however the JSON is shaped.
    """
    brackets, add = (b"{%b}", whole.update) if isinstance(whole, dict) else (b"[%b]", whole.extend)
    for attempt in range(_TRIES):
        near = start + _RUN // 2 + _random.randrange(_RUN)
        likely = attempt % 2 == 0 and _LIKELY_COMMA.search(view, near, near + _NEAR)
        if comma := likely or _COMMA.search(view, near, near + _NEAR):
            members = brackets % bytes(view[start : comma.end() - 1])
            with suppress(msgspec.DecodeError):
                add(msgspec.json.decode(_check(members)))
                return comma.end()
    return None


def _add_one(whole: Any, view: memoryview, start: int, levels: int) -> int:
    end = _end(view, start)
    if isinstance(whole, list):
        whole.append(_value(view[start : end - 1], levels))
        return end
    name, value_end = msgspec.json.decode(view[start : end - 1]), _end(view, end)
    whole[name] = _value(view[end : value_end - 1], levels)
    return value_end


def _end(view: memoryview, start: int) -> int:
    """Just past the comma, colon or bracket that follows the value at `start`, which the library takes for a fault."""
    try:
        _check(view[start:])
    except msgspec.DecodeError as trailing:
        if position := POSITION.search(str(trailing)):
            return start + int(position[1])
    raise AssertionError("a member of well-formed JSON is followed by something")
