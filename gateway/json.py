"""Reading JSON that came from outside."""

import codecs
import re
from typing import Any

import msgspec

from isthmus.gateway.errors import Invalid, TooLarge

Json = Any

# Whole pairs and all other escapes are consumed, so that the group captures only half a pair.
_ESCAPE = re.compile(rb"\\(?:ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2})|.)", re.IGNORECASE)
_POSITION = re.compile(r"\(byte (\d+)\)")


def loads(body: bytes, max_depth: int) -> Json:
    """The value in `body`, with integers exact. Raises `Invalid`, or `TooLarge` past `max_depth` nested containers."""
    body = body.removeprefix(codecs.BOM_UTF8)
    try:
        value = msgspec.json.decode(body)
    except RecursionError:
        raise _too_deep(max_depth) from None
    except msgspec.ValidationError:
        raise Invalid("The JSON has a number that is out of range.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Invalid(_cause(body, str(error))) from None
    if body.count(b"[") + body.count(b"{") > max_depth and _deeper(value, max_depth):
        raise _too_deep(max_depth)
    return value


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
    if position := _POSITION.search(complaint):
        return f"The JSON is malformed at byte {position[1]}."
    return "The JSON ends before it is complete."
