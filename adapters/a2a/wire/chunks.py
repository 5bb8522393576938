"""Setting right the `append` of agents that cut an artifact's text without saying so, or send it more than once."""

from collections.abc import Iterable

from msgspec.structs import replace

from isthmus.adapters.a2a.wire.pieces import continues, outgrow, squeezed, starts_anew
from isthmus.gateway.tasks.events import Output
from isthmus.gateway.tasks.parts import Artifact, Part, Text

_NO_COINCIDENCE = 24
"""A chunk that begins with this many characters that are all the text so far is a copy of it."""


class _Written:
    """One artifact's text so far, and what its chunks have shown of its agent's habits."""

    def __init__(self, artifact: Artifact) -> None:
        self.id = artifact.id
        self.name = artifact.name
        self.pieces: list[str] = []
        self.length = 0
        self.only_text = True
        self.chunked = len(artifact.parts) > 1
        self.open = True
        self.flagged = False
        """Its agent sets `append`, so a chunk without it is meant to replace."""
        self.unflagged = False
        """Its agent has continued it without `append`."""
        self.cumulative = False
        """Its agent sets `append` on chunks that each hold all the text so far."""
        self.add(artifact.parts)

    def add(self, parts: tuple[Part, ...]) -> None:
        self.only_text = self.only_text and all(isinstance(part, Text) for part in parts)
        if text := _text(parts):
            self.chunked = self.chunked or bool(self.pieces)
            self.pieces.append(text)
            self.length += len(text)

    def rest(self, text: str) -> str | None:
        """What `text` adds, if it begins with all that is written."""
        if len(text) >= self.length and text.startswith("".join(self.pieces)):
            return text[self.length :]
        return None

    def equals(self, text: str) -> bool:
        near = self.length / 2 <= len(text) <= self.length * 2
        return near and bool(text.strip()) and squeezed(text) == squeezed("".join(self.pieces))

    def goes_on_with(self, text: str) -> bool:
        if not (self.open and self.only_text and self.pieces and text) or self.flagged:
            return False
        last = self.pieces[-1]
        return self.unflagged or (continues(last, text) and not starts_anew(last.rstrip(), text))


class Chunks:
    """The artifacts of one stream or one snapshot. An agent that keeps to the specification is taken at its word."""

    def __init__(self, known: Iterable[Artifact] = ()) -> None:
        self._written = {artifact.id: _Written(artifact) for artifact in known}
        for written in self._written.values():
            written.open = False
        self._latest: _Written | None = None

    def __bool__(self) -> bool:
        return any(written.length for written in self._written.values())

    def __contains__(self, artifact_id: str) -> bool:
        return artifact_id in self._written

    def repeats(self, parts: tuple[Part, ...]) -> bool:
        """Whether `parts` are only the text of an artifact again."""
        text = _plain(parts)
        return text is not None and any(written.equals(text) for written in self._written.values())

    def output(self, artifact: Artifact, append: bool | None, last: bool) -> Output | None:
        """What a chunk adds or replaces. None if it is a copy of another artifact."""
        written, text = self._written.get(artifact.id), _plain(artifact.parts)
        output: Output | None = Output(artifact, bool(append and written), last)
        if text and written and written.only_text and written.length:
            chunk = Output(artifact, True, last)
            output = _appended(written, chunk, text) if append else _replaced(written, chunk, text, append is False)
        elif text and written is None and self._latest:
            output = _renamed(self._latest, Output(artifact, False, last), text)
        if output:
            self._record(output)
        return output

    def _record(self, output: Output) -> None:
        artifact = output.artifact
        if output.append:
            self._written[artifact.id].add(artifact.parts)
        else:
            earlier = self._written.get(artifact.id)
            self._written[artifact.id] = _Written(artifact)
            self._written[artifact.id].cumulative = bool(earlier and earlier.cumulative)
        self._latest = self._written[artifact.id]
        self._latest.open = not output.last


def _appended(written: _Written, chunk: Output, text: str) -> Output:
    """A chunk with `append`. Text may well repeat itself, so it takes more than one short echo to show a copy."""
    written.flagged = True
    pieces, rest = written.pieces, written.rest(text)
    if chunk.last and written.equals(text) and len(set(pieces)) > 1:
        return _only(chunk, rest or "")
    if rest is not None and (written.cumulative or _is_long_copy(written, rest)):
        written.cumulative = True
        return _only(chunk, rest)
    if len(pieces) == 2 and outgrow([*pieces, text]):
        written.cumulative = True
        return replace(chunk, append=False)
    return chunk


def _is_long_copy(written: _Written, rest: str) -> bool:
    """`rest` follows the copy. If that is only more of the same, the text is a pattern, such as a rule of dashes."""
    first = written.pieces[0]
    return written.length >= _NO_COINCIDENCE and not (rest.startswith(first) or first.startswith(rest))


def _replaced(written: _Written, chunk: Output, text: str, explicit: bool) -> Output:
    """A chunk without `append`, or with it `explicit`ly false, under an id that is in use."""
    if written.open and (rest := written.rest(text)) is not None:
        return _only(chunk, rest)
    redrafted = explicit and not written.unflagged and text[0].isupper()
    if written.goes_on_with(text) and not redrafted and not written.equals(text):
        written.unflagged = True
        return chunk
    return replace(chunk, append=False)


def _renamed(latest: _Written, chunk: Output, text: str) -> Output | None:
    """A chunk under a new id. The SDKs make one up for every chunk unless they are given one."""
    if latest.chunked and latest.equals(text):
        return None
    if chunk.artifact.name != latest.name:
        return chunk
    joined = Output(replace(chunk.artifact, id=latest.id), True, chunk.last)
    if latest.open and latest.only_text and latest.length and (rest := latest.rest(text)) and rest[0] != "\n":
        return _only(joined, rest) if continues(latest.pieces[-1], rest) or latest.chunked else chunk
    if latest.goes_on_with(text):
        latest.unflagged = True
        return joined
    return chunk


def _only(chunk: Output, text: str) -> Output:
    return replace(chunk, artifact=replace(chunk.artifact, parts=(Text(text),) if text else ()))


def _text(parts: tuple[Part, ...]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Text))


def _plain(parts: tuple[Part, ...]) -> str | None:
    return _text(parts) if all(isinstance(part, Text) for part in parts) else None
