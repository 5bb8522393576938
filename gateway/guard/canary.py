"""A code planted in a system prompt. If it comes back in an answer, so may the prompt have."""

from __future__ import annotations

import re
from base64 import b64encode
from functools import lru_cache

from isthmus.gateway.guard.finders import Finder, Literal, Run, Shape
from isthmus.gateway.hashing import short_hash

CANARY = "canary"
_GAP = Run(r"[\W_]", 0, 4)


def make_canary(seed: bytes) -> str:
    """The same seed gives the same canary, which keeps a prompt cacheable. The seed must be secret."""
    # Few words end in "q", so a stream seldom has to wait to see whether a canary begins, from either end.
    return f"q{short_hash(b'canary:' + seed, 14)}q"


@lru_cache(maxsize=1024)
def canary_finders(canary: str) -> tuple[Finder, ...]:
    """Finders for the canary in any case, spaced out, reversed, or inside base64 or hex."""
    letters = [Run(f"[{re.escape(letter.lower() + letter.upper())}]") for letter in canary]
    spaced = tuple(run for letter in letters for run in (_GAP, letter))[1:]
    encoded = [*_base64_forms(canary.encode()), canary.encode().hex()]
    return Shape(CANARY, spaced), Shape(CANARY, spaced[::-1]), *(Literal(CANARY, form) for form in encoded if form)


def _base64_forms(value: bytes) -> list[str]:
    """The digits that `value` alone decides, for each of the three places where it can fall in a group."""
    tails = (value[skipped:] for skipped in range(3))
    return [b64encode(tail[: len(tail) // 3 * 3]).decode() for tail in tails]
