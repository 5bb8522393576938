"""Finding what a result says twice. MCP tools return the same content as text or files, and again as data."""

from __future__ import annotations

import base64
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import Data, File, Part, Text

_SHORTEST = 64
"""Characters. A shorter string costs less than the words that would stand for it."""
_DEPTH = 4
_WIDTH = 200
"""Copies are looked for only near the top of the data, which bounds the work."""


def spells(text: str, data: Json) -> bool:
    """Whether `text` is `data` written as JSON."""
    try:
        return bool(msgspec.json.decode(text) == data)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return False


def wraps(data: Json, texts: Sequence[str]) -> bool:
    """Whether `data` only puts a name on the texts, as SDKs do for a tool that returns a string or a list."""
    if not (texts and isinstance(data, dict) and data.keys() in ({"result"}, {"content"})):
        return False
    [value] = data.values()
    values = value if isinstance(value, list) and len(value) == len(texts) else [value]
    pairs = zip(texts, values, strict=False)
    return len(values) == len(texts) and all(text == each or spells(text, each) for text, each in pairs)


def without_copies(data: Json, parts: Sequence[Part]) -> Json:
    """`data`, with a few words in place of each string that is one of the texts or files in `parts`."""
    copies: dict[str, str] = {}
    for part in parts:
        if isinstance(part, Text):
            copies[part.text] = "(the text of this result)"
        elif isinstance(part, File) and part.content:
            label = f"(the attached file {part.name or part.media_type or 'without a name'})"
            copies[base64.b64encode(part.content).decode()] = copies[part.text or ""] = label
    copies = {text: label for text, label in copies.items() if len(text) >= _SHORTEST}
    return _replaced(data, copies, _DEPTH) if copies else data


def said_once(parts: Sequence[Part]) -> Sequence[Part]:
    """The parts without what they repeat."""
    found = [part for part in parts if isinstance(part, Data)]
    if len(found) != 1 or len(parts) == 1:
        return parts
    [data] = found
    if wraps(data.data, [part.text for part in parts if isinstance(part, Text)]):
        return [part for part in parts if part is not data]
    kept = [
        part
        for part in parts
        if not (isinstance(part, Text) and part.sender == data.sender and spells(part.text, data.data))
    ]
    return [replace(data, data=without_copies(data.data, kept)) if part is data else part for part in kept]


def _replaced(value: Json, copies: dict[str, str], depth: int) -> Json:
    if isinstance(value, str):
        return copies.get(value, value)
    if depth and isinstance(value, dict) and len(value) <= _WIDTH:
        return {key: _replaced(each, copies, depth - 1) for key, each in value.items()}
    if depth and isinstance(value, list) and len(value) <= _WIDTH:
        return [_replaced(each, copies, depth - 1) for each in value]
    return value
