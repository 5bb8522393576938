"""What a run can be found by: the terms of what is shown of it, with those that only an overseer may read marked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from isthmus.adapters.store.search.terms import indexed
from isthmus.gateway.guard.redaction import Redactor
from isthmus.gateway.hashing import short_hash
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import Data, File, Part, Text
from isthmus.gateway.tasks.task import TaskView

IN_STEP = "_"
"""Begins a term that is only in the run's steps. No word has this character, so nobody can type it."""
MOST_CHARACTERS = 2_000_000
MOST_TERMS = 500_000
MOST_BYTES = 300_000
"""Of text that is read, of terms made from it, and of those that are kept: for the root, and again for the steps."""
ENDING = 20_000
"""Characters at the end of a long text that are read before the rest."""
_MARGIN = 20_000
"""Characters beside a cut that are thrown away, since they may hold a part of a secret that cannot be recognised."""


def owner_term(caller: str) -> str:
    """With this in the index, a caller's search does not have to go through the runs of others."""
    return f"@{short_hash(caller.encode(), 16)}"


def document(root: TaskView, steps: Sequence[TaskView], redactor: Redactor) -> str:
    """The run's terms, separated by spaces."""
    waiting = root.task.status.waiting
    to_approve = [waiting.approval.parts] if waiting and waiting.approval else []
    shown = _terms(_said(root), redactor)
    hidden = _terms([*to_approve, *(parts for step in steps for parts in _said(step))], redactor)
    marked = (IN_STEP + term for term in hidden if term not in shown)
    return " ".join([owner_term(root.task.caller.name), *shown, *marked])


def _said(view: TaskView) -> list[Sequence[Part]]:
    messages = filter(None, [*view.history, view.task.status.message])
    return [*(message.parts for message in messages), *(artifact.parts for artifact in view.artifacts)]


def _terms(said: Iterable[Sequence[Part]], redactor: Redactor) -> dict[str, None]:
    terms: dict[str, None] = {}
    room = MOST_BYTES
    for term in islice(chain.from_iterable(map(indexed, _redacted(said, redactor))), MOST_TERMS):
        if term not in terms:
            terms[term] = None
            room -= len(term.encode()) + 1
            if room <= 0:
                break
    return terms


def _redacted(said: Iterable[Sequence[Part]], redactor: Redactor) -> Iterator[str]:
    """Short texts come first, so that a large file does not crowd out the question about it."""
    room = MOST_CHARACTERS
    for texts in sorted(map(_texts, said), key=lambda texts: sum(map(len, texts))):
        within = []
        for text in texts:
            if room > 0:
                within.append(Text(_shortened(text, room, redactor)))
                room -= len(text)
        clean = [part.text for part in redactor.parts(within)[0] if isinstance(part, Text)]
        for text in sorted(clean, key=len):
            if len(text) > ENDING:
                yield text[-ENDING:]
            yield text


def _shortened(text: str, length: int, redactor: Redactor) -> str:
    """About `length` characters of its beginning, and its ending."""
    if len(text) <= length + ENDING + 2 * _MARGIN:
        return text
    beginning = redactor.text(text[: length + _MARGIN])[0][:-_MARGIN]
    ending = redactor.text(text[-ENDING - _MARGIN :])[0][_MARGIN:]
    return f"{beginning}\n{ending}"


def _texts(parts: Sequence[Part]) -> list[str]:
    """The text parts stay side by side, since a secret may run from one into the next."""
    texts = [part.text for part in parts if isinstance(part, Text)]
    for part in parts:
        if isinstance(part, Data):
            texts.append("\n".join(_scalars(part.data)))
        elif isinstance(part, File):
            texts += [f"\n{text}\n" for text in (part.name, part.url, part.text) if text]
    return texts


def _scalars(value: Json) -> Iterator[str]:
    """The keys and values at any depth, until there is as much as could be read."""
    waiting, room = [value], MOST_CHARACTERS
    while waiting and room > 0:
        item = waiting.pop()
        if isinstance(item, dict):
            waiting += reversed(item.items())
        elif isinstance(item, list | tuple):
            waiting += reversed(item)
        elif item is not None:
            text = str(item)
            room -= len(text) + 1
            yield text
