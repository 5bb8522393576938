"""Takes keys, tokens and canaries out of what agents say, whole or as it streams."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TypeGuard
from urllib.parse import quote

from msgspec.structs import replace

from isthmus.gateway.guard.canary import canary_finders
from isthmus.gateway.guard.finders import CONTEXT, Finder, Literal
from isthmus.gateway.guard.shapes import SHAPES
from isthmus.gateway.guard.strings import encoding_of, strings_of
from isthmus.gateway.guard.windows import WINDOW, decoded
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import Data, File, Part, Text

REDACTED = "[redacted]"
Kinds = tuple[str, ...]
_SHORTEST_SECRET = 8


class RedactedStream:
    """Redacts text that arrives in chunks. However it is cut, the output joins up to the same text."""

    def __init__(self, finders: Sequence[Finder]) -> None:
        self._finders = finders
        self._kinds: dict[str, None] = {}
        self._text = ""
        # These are all places in `_text`: how far it is searched, in all and by each finder, and how far written.
        self._searched = 0
        self._resume = [0] * len(finders)
        self._written = 0
        self._secrets: list[tuple[int, int, int]] = []

    @property
    def kinds(self) -> Kinds:
        """What has been redacted so far."""
        return tuple(self._kinds)

    def feed(self, chunk: str) -> str:
        """Return all the text that is now known to be safe, and hold back what may be the start of a secret."""
        text = self._text = self._text + chunk
        starts = zip(self._finders, self._resume, strict=True)
        decided = min((finder.undecided(text, start) for finder, start in starts), default=len(text))
        return self._release(decided) if decided > self._searched else ""

    def close(self, chunk: str = "") -> str:
        """Return the rest, after a last chunk if there is one."""
        self._text += chunk
        return self._release(len(self._text))

    def _release(self, decided: int) -> str:
        self._search(decided)
        pieces = []
        for start, index, end in sorted(self._secrets):
            if start >= decided:
                break
            self._kinds[self._finders[index].kind] = None
            if start >= self._written:
                pieces += [self._text[self._written : start], REDACTED]
            self._written = max(self._written, end)
        pieces.append(self._text[self._written : decided])
        self._forget(decided)
        return "".join(pieces)

    def _search(self, decided: int) -> None:
        # Each finder reads all the text, so that one secret, such as a canary, cannot hide inside another.
        text = self._text
        if len(text) <= CONTEXT and self._searched == len(text):
            return
        for index, finder in enumerate(self._finders):
            if len(text) <= WINDOW and not finder.occurs_in(text):
                continue
            for find in finder.finds(text, self._resume[index]):
                if find.start >= decided:
                    break
                self._resume[index] = find.end
                if find.secret:
                    self._secrets.append((find.secret[0], index, find.secret[1]))

    def _forget(self, decided: int) -> None:
        cut = max(0, decided - CONTEXT)
        self._text = self._text[cut:]
        self._searched = decided - cut
        self._resume = [max(start, decided) - cut for start in self._resume]
        self._written = max(self._written, decided) - cut
        self._secrets = [(start - cut, index, end - cut) for start, index, end in self._secrets if start >= decided]


class Redactor:
    """Each method returns the redacted value, which is the same object if it was clean, and the kinds found."""

    def __init__(self, secrets: Iterable[str] = (), canaries: Iterable[str] = (), *, shapes: bool = True) -> None:
        held = (secret for secret in map(str.strip, secrets) if len(secret) >= _SHORTEST_SECRET)
        forms = dict.fromkeys(form for secret in held for form in (secret, quote(secret, safe="", errors="replace")))
        self._finders: tuple[Finder, ...] = (
            *(finder for canary in canaries if canary for finder in canary_finders(canary)),
            *(Literal("credential", form) for form in forms),
            *(SHAPES if shapes else ()),
        )

    def stream(self) -> RedactedStream:
        return RedactedStream(self._finders)

    def text(self, text: str) -> tuple[str, Kinds]:
        # Most text is clean, and this is the quick way to find that out.
        if len(text) > WINDOW:
            finders = [finder for finder in self._finders if finder.occurs_in_long(text)]
        else:
            finders = [finder for finder in self._finders if finder.occurs_in(text)] if text else []
        if not finders:
            return text, ()
        stream = RedactedStream(finders)
        redacted = stream.close(text)
        return (redacted, stream.kinds) if stream.kinds else (text, ())

    def json(self, value: Json) -> tuple[Json, Kinds]:
        """Keys are redacted too. Keys that would then be equal are numbered, so that no entry is lost."""
        kinds: dict[str, None] = {}
        changes = self._changes(list(dict.fromkeys(strings_of(value))), kinds)
        return (_rewritten(value, changes) if changes else value), tuple(kinds)

    def parts(self, parts: Iterable[Part]) -> tuple[tuple[Part, ...], Kinds]:
        originals = tuple(parts)
        if len(originals) == 1 and _is_bare_text(only := originals[0]):
            text, kinds = self.text(only.text)
            return ((replace(only, text=text),) if kinds else originals), kinds
        values, found = self.json([[getattr(part, name) for name in _fields(part)] for part in originals])
        redacted = list(originals)
        if found:
            for index, part in enumerate(originals):
                redacted[index] = replace(part, **dict(zip(_fields(part), values[index], strict=True)))
        kinds = tuple(dict.fromkeys([*found, *self._in_files(redacted), *self._across(redacted)]))
        return (tuple(redacted) if kinds else originals), kinds

    def _across(self, parts: list[Part]) -> Kinds:
        """Redact, in place, what shows only when the text parts are joined, as many clients join them."""
        texts = {index: part for index, part in enumerate(parts) if isinstance(part, Text)}
        if len(texts) < 2 or not self.text("".join(part.text for part in texts.values()))[1]:
            return ()
        stream, last = self.stream(), max(texts)
        for index, part in texts.items():
            parts[index] = replace(part, text=(stream.close if index == last else stream.feed)(part.text))
        return stream.kinds

    def _changes(self, strings: list[str], kinds: dict[str, None]) -> dict[str, str]:
        """Search many strings at once, and look closer only where something was found."""
        redacted, found = self.text("\0".join(strings))
        if not found:
            return {}
        if len(strings) == 1:
            kinds.update(dict.fromkeys(found))
            return {strings[0]: redacted}
        size = math.isqrt(len(strings))
        groups = (self._changes(strings[start : start + size], kinds) for start in range(0, len(strings), size))
        return {old: new for group in groups for old, new in group.items()}

    def _in_files(self, parts: list[Part]) -> Kinds:
        """Redact, in place, what the files hold."""
        kinds: dict[str, None] = {}
        for index, part in enumerate(parts):
            if isinstance(part, File) and part.content:
                content, found = self._content(part.content)
                if found:
                    parts[index] = replace(part, content=content)
                    kinds.update(dict.fromkeys(found))
        return tuple(kinds)

    def _content(self, content: bytes) -> tuple[bytes, Kinds]:
        """Bytes that are not valid text are carried through, so that they neither hide a secret nor get lost."""
        encoding = encoding_of(content)
        errors, whole = (
            ("surrogateescape", len(content)) if encoding == "utf-8" else ("surrogatepass", len(content) & ~1)
        )
        text, kinds = self.text(decoded(content[:whole], encoding, errors))
        return (text.encode(encoding, errors) + content[whole:] if kinds else content), kinds


def _is_bare_text(part: Part) -> TypeGuard[Text]:
    return isinstance(part, Text) and not (part.metadata or part.media_type)


def _fields(part: Part) -> tuple[str, ...]:
    own = ("text",) if isinstance(part, Text) else ("data",) if isinstance(part, Data) else ("name", "url")
    return (*own, "metadata", "media_type")


def _rewritten(value: Json, changes: dict[str, str]) -> Json:
    """A copy with strings replaced, made without recursion since the sender chooses the depth."""
    root = [value]
    waiting: list[tuple[Json, int | str]] = [(root, 0)]
    while waiting:
        holder, place = waiting.pop()
        item = holder[place]
        if isinstance(item, str):
            holder[place] = changes.get(item, item)
        elif isinstance(item, dict):
            holder[place] = entries = _rekeyed(item, changes)
            waiting += ((entries, key) for key in entries)
        elif isinstance(item, list | tuple):
            holder[place] = items = list(item)
            waiting += ((items, index) for index in range(len(items)))
    return root[0]


def _rekeyed(entries: dict[str, Json], changes: dict[str, str]) -> dict[str, Json]:
    result: dict[str, Json] = {}
    number = 1
    for key, value in entries.items():
        name = changes.get(key, key)
        while key in changes and (name in result or name in entries):
            number += 1
            name = f"{changes[key]} ({number})"
        result[name] = value
    return result
