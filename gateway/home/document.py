"""One YAML file as plain data, with the line of every key.

The data is built from the parser's events, so no tag constructs anything, limits hold before memory is spent, and a
scalar stays text until its key says what type it is.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from isthmus.gateway.config.problems import Key, Problem, Severity, quoted
from isthmus.gateway.config.values import Bare
from isthmus.gateway.home.text import Unreadable, decode, slip

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 40
MAX_VALUES = 20_000
"""Counted with aliases expanded, as is `MAX_CHARACTERS`."""
MAX_CHARACTERS = 4 * MAX_BYTES

_NULLS = ("", "~", "null", "Null", "NULL")
_SYNTAX = (
    (r"'\\t'", "there is a tab here. YAML needs spaces."),
    ("alias|anchor", 'a value that starts with "*" or "&" must be in quotes.'),
    ("escape", "a backslash in double quotes starts an escape. Use single quotes, or write it twice."),
    ("quoted scalar", "the quote that opens here is never closed."),
    (
        "mapping values are not allowed",
        'there is an unexpected ":". Check the indentation, or put the value in quotes.',
    ),
    ("could not find expected ':'", 'this line needs to be "key: value", or to be indented under a "key: |".'),
    ("flow (sequence|mapping|node)", 'the "[" or "{" here is not closed, or a comma or a pair of quotes is missing.'),
    ("cannot start any token", "a value that starts with a sign such as @, % or ` must be in quotes."),
    ("block (mapping|collection)", "this line is not indented like its neighbours, or has text after a closing quote."),
)


@dataclass
class Document:
    """A parsed file, which can say on what line each key is."""

    file: str
    text: str = ""
    data: Any = None
    lines: dict[Key, int] = field(default_factory=dict)
    duplicates: list[Problem] = field(default_factory=list)

    def written(self, key: Iterable[str | int]) -> Key:
        """`key` without the steps that the file does not spell out, such as the index of a lone name."""
        found: Key = ()
        for step in key:
            if (*found, step) in self.lines:
                found = (*found, step)
        return found

    def problem(self, key: Iterable[str | int], message: str, severity: Severity = "error") -> Problem:
        return Problem(self.file, self.lines.get(self.written(key), 1), message, severity)

    def slip_at(self, line: int) -> str | None:
        return slip("".join(self._rows[line - 1 : line]))

    @cached_property
    def _rows(self) -> list[str]:
        return self.text.split("\n")


def parse(file: str, content: bytes) -> Document:
    """Raises `Unreadable`."""
    if len(content) > MAX_BYTES:
        raise Unreadable(None, f"the file is larger than the limit of {MAX_BYTES // 1024 // 1024} MiB.")
    document = Document(file, decode(content))
    _Builder(document).build()
    return document


def _events(document: Document) -> Iterator[Any]:
    line = 1
    try:
        for event in YAML(typ="safe", pure=True).parse(document.text):
            line = event.end_mark.line + 1
            yield event
    except ReaderError as error:
        line = document.text.count("\n", 0, error.position) + 1
        raise Unreadable(line, "there is a control character here. Remove it, and save the file as UTF-8.") from None
    except MarkedYAMLError as error:
        raise _explained(document, error) from None
    # The parser lets these out for a bad %YAML line and for an escape past the end of Unicode.
    except (YAMLError, AssertionError, ValueError, OverflowError):
        raise Unreadable(line, "this is not valid YAML. Check any line that starts with %, and any escape.") from None


def _explained(document: Document, error: MarkedYAMLError) -> Unreadable:
    """Never quotes the line, which may hold a secret."""
    said = f"{error.context} {error.problem}"
    found = error.problem_mark.line + 1
    opened = error.context_mark.line + 1 if error.context_mark and "block" not in str(error.context) else found
    advice = next((advice for pattern, advice in _SYNTAX if re.search(pattern, said)), None)
    # A line that lacks its colon runs on into the next, where the parser then stumbles.
    suspects = (opened, found, found - 1) if "mapping values" in said else (opened, found)
    for line in suspects:
        if line > 0 and (cause := document.slip_at(line)):
            return Unreadable(line, f"this is not valid YAML. {cause}")
    return Unreadable(found if "escape" in said else opened, advice or "this is not valid YAML.")


@dataclass(frozen=True, slots=True)
class _Anchored:
    """A value that aliases may repeat, and what each repeat counts against the limits."""

    value: Any
    values: int
    characters: int
    depth: int


class _Builder:
    """Builds a document's data from the parser's events."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._events = _events(document)
        self._anchors: dict[str, _Anchored] = {}
        self._values = self._characters = self._deepest = 0

    def build(self) -> None:
        for event in self._events:
            if not isinstance(event, events.NodeEvent):
                continue
            line = event.start_mark.line + 1
            if (data := self._node(event, ())) is None:
                continue
            if self._document.data is not None:
                raise Unreadable(line, 'a second document starts here, after "---". Give it a file of its own.')
            self._document.data = data
            self._document.lines[()] = line

    def _node(self, event: Any, key: Key) -> Any:
        line = event.start_mark.line + 1
        if isinstance(event, events.AliasEvent):
            if (anchored := self._anchors.get(event.anchor)) is None:
                raise Unreadable(line, 'this "*" refers to no earlier anchor. If it is a glob, put it in quotes.')
            self._count(line, anchored.values, anchored.characters, len(key) + anchored.depth)
            return anchored.value
        if event.ctag is not None and event.tag != "tag:yaml.org,2002:str":
            raise Unreadable(line, 'tags are not supported. If the "!" is part of the value, put the value in quotes.')
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = 0
        self._count(line, 1, len(getattr(event, "value", "")), len(key))
        if isinstance(event, events.MappingStartEvent):
            value: Any = self._mapping(key)
        elif isinstance(event, events.SequenceStartEvent):
            value = self._sequence(key)
        else:
            value = _scalar(event)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(
                value, self._values - values, self._characters - characters, self._deepest - len(key)
            )
        self._deepest = max(deepest, self._deepest)
        return value

    def _count(self, line: int, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise Unreadable(line, f"this is nested more deeply than the limit of {MAX_DEPTH} levels.")
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limits = f"{MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters"
            raise Unreadable(line, f"with its aliases expanded, the file passes the limit of {limits}.")

    def _sequence(self, key: Key) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self._events), events.SequenceEndEvent):
            self._document.lines[*key, len(items)] = event.start_mark.line + 1
            items.append(self._node(event, (*key, len(items))))
        return items

    def _mapping(self, key: Key) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        last, last_end = "", -1
        while not isinstance(event := next(self._events), events.MappingEndEvent):
            line = event.start_mark.line + 1
            if not isinstance(event, events.ScalarEvent):
                raise Unreadable(line, 'a key must be a word. A value that starts with "{" or "*" needs quotes.')
            name = str(self._node(event, key) or event.value)
            value = self._node(value_event := next(self._events), (*key, name))
            follows_a_number = isinstance(own.get(last), Bare) and own[last][-1].isdigit()
            if follows_a_number and value is None and name[:1].isdigit() and event.start_mark.index == last_end + 1:
                # Within braces, YAML splits 0,50 into the value 0 and a key 50.
                own[last], last_end = Bare(f"{own[last]},{name}"), event.end_mark.index
                continue
            if name == "<<" and not event.style:
                merged = _merged(value, line) | merged
            elif name in own:
                first = self._document.lines[*key, name]
                message = f"duplicate key {quoted(name)}, first written on line {first}. Keep one, or join them."
                self._document.duplicates.append(Problem(self._document.file, line, message))
            else:
                own[name] = value
                self._document.lines[*key, name] = line
            last, last_end = name, value_event.end_mark.index
        return merged | own


def _merged(value: Any, line: int) -> dict[str, Any]:
    mappings = value if isinstance(value, list) else [value]
    if not all(isinstance(mapping, dict) for mapping in mappings):
        raise Unreadable(line, '"<<" can only merge mappings.')
    return {name: item for mapping in reversed(mappings) for name, item in mapping.items()}


def _scalar(event: Any) -> str | None:
    text: str = event.value
    if not event.style and event.ctag is None:
        return None if text in _NULLS else Bare(text)
    if re.search("[\0\ud800-\udfff]", text):
        # JSON writes an emoji as two escapes, which the parser leaves apart.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        if re.search("[\0\ud800-\udfff]", text):
            raise Unreadable(event.start_mark.line + 1, "an escape here is not a character that text can hold.")
    return text
