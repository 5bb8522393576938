"""Every piece of text that a JSON value or a file holds."""

from __future__ import annotations

import codecs
from collections.abc import Iterator

from isthmus.gateway.json import Json


def strings_of(value: Json, *, keys: bool = True) -> Iterator[str]:
    """The strings in a JSON value, in the order written, at any depth."""
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            for key, entry in reversed(item.items()):
                waiting += (entry, key) if keys else (entry,)
        elif isinstance(item, list | tuple):
            waiting += reversed(item)


def encoding_of(content: bytes) -> str:
    """The encoding that a file's first bytes announce, or else UTF-8. Each keeps the mark as a character."""
    return {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(content[:2], "utf-8")
