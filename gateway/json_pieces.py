"""Decoding long JSON in many short calls into the library, between which other threads can run."""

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
    start, next_try = opening.end(), 0
    while view[start - 1] not in b"]}":
        give_way()
        if start >= next_try and (end := _add_run(whole, view, start)):
            start = end
        else:
            next_try = next_try if start < next_try else start + _RUN
            start = _add_one(whole, view, start, levels - 1)
    return whole


def _add_run(whole: Any, view: memoryview, start: int) -> int | None:
    """Adds the members up to a comma, if that one lies between two members. Returns where the next begins."""
    if comma := _COMMA.search(view, start + _RUN, start + 2 * _RUN):
        members = bytes(view[start : comma.start()])
        with suppress(msgspec.DecodeError):
            if isinstance(whole, dict):
                whole.update(msgspec.json.decode(b"{%b}" % members))
            else:
                whole.extend(msgspec.json.decode(b"[%b]" % members))
            return comma.end()
    return None


def _add_one(whole: Any, view: memoryview, start: int, levels: int) -> int:
    end = _end(view, start)
    value = _value(view[start : end - 1], levels)
    if isinstance(whole, dict):
        start, end = end, _end(view, end)
        whole[value] = _value(view[start : end - 1], levels)
    else:
        whole.append(value)
    return end


def _end(view: memoryview, start: int) -> int:
    """Just past the comma, colon or bracket that follows the value at `start`, which the library takes for a fault."""
    try:
        _check(view[start:])
    except msgspec.DecodeError as trailing:
        if position := POSITION.search(str(trailing)):
            return start + int(position[1])
    raise AssertionError("a member of well-formed JSON is followed by something")
