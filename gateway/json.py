"""Reading JSON that came from outside."""

import codecs
import re
import secrets
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from isthmus.gateway.errors import Invalid, TooLarge
from isthmus.gateway.json_pieces import LEVELS, PIECE, POSITION, decode
from isthmus.gateway.offload import give_way, offload_sized, size_of

Json = Any

# Whole pairs and all other escapes are consumed, so that the group captures only half a pair.
_ESCAPE = re.compile(rb"\\(?:ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2})|.)", re.IGNORECASE)

_FEW = 100
_ENCODER = msgspec.json.Encoder()


def loads(body: bytes, max_depth: int) -> Json:
    """The value in `body`, with integers exact. Raises `Invalid`, or `TooLarge` past `max_depth` nested containers."""
    body = body.removeprefix(codecs.BOM_UTF8)
    try:
        value = decode(body)
    except RecursionError:
        raise _too_deep(max_depth) from None
    except msgspec.ValidationError:
        raise Invalid("The JSON has a number that is out of range.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Invalid(_cause(body, str(error))) from None
    give_way()
    if (len(body) > PIECE or body.count(b"[") + body.count(b"{") > max_depth) and _deeper(value, max_depth):
        raise _too_deep(max_depth)
    return value


def copied(value: Json) -> Json:
    """A deep copy of plain JSON."""
    return decode(encode(value))


def encode(value: object, encoder: msgspec.json.Encoder = _ENCODER) -> bytes:
    """As `encoder.encode`, but a large value is written in pieces, between which other threads can run."""
    pieces = []
    for piece in _pieces(value, encoder, LEVELS):
        pieces.append(piece)
        give_way()
    return b"".join(pieces)


async def encode_aside(value: object) -> bytes:
    """For the event loop: a large value is encoded in a thread."""
    size = size_of(value)
    return msgspec.json.encode(value) if size <= PIECE else await offload_sized(size, encode, value)


def _pieces(value: object, encoder: msgspec.json.Encoder, levels: int) -> Iterator[bytes]:
    if not levels or size_of(value, PIECE) <= PIECE:
        yield encoder.encode(value)
    elif isinstance(value, str | bytes):
        yield b'"'
        for start in range(0, len(value), PIECE):
            yield encoder.encode(value[start : start + PIECE])[1:-1]
        yield b'"'
    elif isinstance(value, dict) and len(value) <= _FEW and all(type(name) is str for name in value):
        for position, name in enumerate(sorted(value) if encoder.order else value):
            yield (b"," if position else b"{") + encoder.encode(name) + b":"
            yield from _pieces(value[name], encoder, levels - 1)
        yield b"}"
    elif isinstance(value, msgspec.Struct):
        # The library writes the tag and the names, round a mark that stands for the largest field.
        name = max(value.__struct_fields__, key=lambda name: size_of(getattr(value, name), PIECE))
        mark = secrets.token_hex()
        before, _, after = encoder.encode(replace(value, **{name: mark})).partition(f'"{mark}"'.encode())
        yield before
        yield from _pieces(getattr(value, name), encoder, levels - 1)
        yield after
    elif isinstance(value, list | tuple):
        step = 1 if len(value) <= _FEW else _FEW
        for start in range(0, len(value), step):
            yield b"," if start else b"["
            if step == 1:
                yield from _pieces(value[start], encoder, levels - 1)
            else:
                yield encoder.encode(value[start : start + step])[1:-1]
        yield b"]"
    else:
        yield encoder.encode(value)


def _deeper(value: Json, max_depth: int) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(max_depth):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            break
    return bool(level)


def _too_deep(max_depth: int) -> TooLarge:
    return TooLarge(f"The JSON is nested more than {max_depth} levels deep (limits.json_depth).")


def _cause(body: bytes, complaint: str) -> str:
    if not body.strip():
        return "The body is empty, where JSON was expected."
    try:
        body.decode()
    except UnicodeDecodeError as error:
        return f"The JSON is not valid UTF-8 at byte {error.start}."
    if lone := next((escape for escape in _ESCAPE.finditer(body) if escape[1]), None):
        return f"The JSON has a lone surrogate, half of a character, at byte {lone.start()}."
    if position := POSITION.search(complaint):
        return f"The JSON is malformed at byte {position[1]}."
    return "The JSON ends before it is complete."
