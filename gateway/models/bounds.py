"""An upper bound on a prompt's tokens, without the tokenizer, which is not public.

A token covers at least one byte of the text or of its NFKC form. Replayed thinking is covered by its signature, which
holds it encrypted.
"""

from __future__ import annotations

import json
import unicodedata

from isthmus.gateway.json import Json

HIDDEN = 1024
"""The allowance, once a request, for what the API adds to the prompt."""

# Normalising sorts each run of combining marks in quadratic time, so it is done in slices.
_SLICE = 256
_SEPARATOR = len(", ")
_COUNT_MARGIN = 1.15
_COUNT_ALLOWANCE = 64


def bound(content: Json) -> int | None:
    """For any piece of a prompt. None if it holds an image or a PDF, whose size says nothing of its tokens."""
    total = 0
    pending = [content]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            if _is_media(value):
                return None
            pending += value.keys()
            pending += value.values()
            total += len("{}") + 2 * _SEPARATOR * len(value)
        elif isinstance(value, list | tuple):
            pending += value
            total += len("[]") + _SEPARATOR * len(value)
        else:
            total += text_bound(json.dumps(value, ensure_ascii=False))
    return total


def text_bound(text: str) -> int:
    if text.isascii():
        return len(text)
    slices = (text[start : start + _SLICE] for start in range(0, len(text), _SLICE))
    return sum(max(_bytes(piece), _bytes(unicodedata.normalize("NFKC", piece))) for piece in slices)


def with_margin(estimate: int) -> int:
    """A bound from the API's own count, which it calls an estimate."""
    return int(estimate * _COUNT_MARGIN) + _COUNT_ALLOWANCE


def _is_media(block: dict[str, Json]) -> bool:
    source = block.get("source")
    return (
        block.get("type") in ("image", "document")
        and isinstance(source, dict)
        and source.get("type") not in ("text", "content")
    )


def _bytes(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))
