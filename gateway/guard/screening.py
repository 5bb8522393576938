"""Looks for the common wordings of prompt injection. A finding is a signal; permissions are the boundary."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress

from isthmus.gateway.guard.normalizing import folded, readings, squeezed
from isthmus.gateway.guard.rules import rules_by_cue
from isthmus.gateway.guard.strings import encoding_of, strings_of
from isthmus.gateway.guard.windows import decoded, starts
from isthmus.gateway.tasks.parts import GATEWAY, Data, File, Part, Text

# Rules run on one window at a time, so that a cue wakes its rule only nearby, and other threads get their turn.
_WINDOW = 8192
_LONGEST_MATCH = 500


def screen(text: str) -> str | None:
    """The name of a rule that the text breaks, or None. Takes time in proportion to the text's length."""
    for reading in readings(text):
        spaced = f"\n{folded(reading)}\n"
        if name := _broken(spaced, tight=False) or _broken(squeezed(spaced) + ";", tight=True):
            return name
    return None


def screen_parts(parts: Iterable[Part]) -> str | None:
    """Screen all that the parts hold as one text, so that a phrase cannot hide across two of them."""
    contents: list[str] = []
    labels: list[str] = []
    for part in parts:
        if part.sender == GATEWAY:
            continue
        if isinstance(part, Text):
            contents.append(part.text)
        elif isinstance(part, Data):
            # Once without the keys, which would interrupt a phrase that runs from one value into the next.
            contents += strings_of(part.data, keys=False)
            labels += strings_of(part.data)
        else:
            contents += _texts_of(part)
            labels += strings_of((part.name, part.url))
        if part.media_type is not None or part.metadata:
            labels += strings_of((part.media_type, part.metadata))
    return screen("\n".join(contents)) or (screen("\n".join(labels)) if labels else None)


def _texts_of(file: File) -> Iterator[str]:
    if (text := file.text) is not None:
        yield text
    elif file.content:
        yield decoded(file.content, encoding_of(file.content), "ignore")
        with suppress(UnicodeDecodeError):
            yield decoded(file.content, "gb18030")


def _broken(text: str, *, tight: bool) -> str | None:
    for start in starts(len(text), _WINDOW):
        window = text[start : start + _WINDOW + _LONGEST_MATCH]
        cued = rules_by_cue(tight=tight, ascii_only=window.isascii())
        for rule in dict.fromkeys([rule for cue, rules in cued if cue in window for rule in rules]):
            if rule.fires(text, start, start + _WINDOW, start + len(window)):
                return rule.name
    return None
