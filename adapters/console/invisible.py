"""Showing the characters that would otherwise hide text from a reader, or change the order in which it is read."""

import re
import unicodedata

from markupsafe import Markup, escape

_UNUSUAL = re.compile(r"[^\t\n -~]")
# Unicode counts these as printable, but they draw nothing: joiners, fillers, variation selectors and blank patterns.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc\U0001d159\U000e0100-\U000e01ef]"
)
_REORDERING = re.compile(r"[\u202a-\u202e\u2066-\u2069]")


def revealed(text: str) -> Markup:
    return Markup(_UNUSUAL.sub(_marked, str(escape(text))))


def in_order(text: str) -> Markup:
    """For prose, whose emoji and scripts need their joiners. Only what would reorder it is shown by its code."""
    return Markup(_REORDERING.sub(_marked, str(escape(text))))


def _marked(found: re.Match[str]) -> str:
    character = found[0]
    if character.isprintable() and not _BLANK.match(character):
        return character
    return f'<mark title="{unicodedata.name(character, "unprintable").lower()}">U+{ord(character):04X}</mark>'
