"""The answer of an agent that gives it in messages, and not in an artifact."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from isthmus.adapters.a2a.wire.pieces import (
    announces_work,
    are_pieces,
    continues,
    make_json,
    squeezed,
    starts_anew,
    without_copies,
)
from isthmus.gateway.tasks.parts import Message, Part, Text

_SIGN_OFF = re.compile(r"((the )?(task|request) (is |was )?)?(done|completed?|finished)( successfully)?[.!]?", re.I)


class _Passage(NamedTuple):
    """The text of one message, or of several that are pieces of it."""

    text: str
    pieced: bool


class Speech:
    """What an agent has said since the caller last spoke.

    A message of its own is always meant for the caller. A status message may be a line of progress, so of those only
    the last one counts, unless they are pieces of a longer text.
    """

    def __init__(self, statuses: Sequence[Message] = ()) -> None:
        self._statuses = list(statuses)
        self._messages: list[Message] = []

    def hear(self, message: Message, *, standalone: bool) -> None:
        (self._messages if standalone else self._statuses).append(message)

    @property
    def deliberate(self) -> bool:
        """Whether it holds more than lines of progress."""
        return bool(self._messages) or any(passage.pieced for passage in _passages(self._statuses))

    def is_sign_off(self, closing: Message) -> bool:
        """Whether the last status message says only that the answer, given before it, is over."""
        return bool(_SIGN_OFF.fullmatch(closing.text.strip())) and self.deliberate

    def whole(self, closing: Message | None = None) -> Message | None:
        """All of it as one message. `closing` is the message of the last status."""
        said = self._messages or self._statuses
        if closing and not self.is_sign_off(closing):
            if not (said and _ends(said, closing)):
                return closing if closing.text or not self.deliberate else self._with(closing)
            said = [*said, closing]
        if len(said) < 2:
            return said[0] if said else None
        passages = _passages(said)
        others = [part for message in said for part in message.parts if not isinstance(part, Text)]
        if not self._messages:
            start = max((at for at, passage in enumerate(passages) if passage.pieced), default=None)
            if start is None:
                return said[-1]
            passages = passages[start:]
            others = [part for part in said[-1].parts if not isinstance(part, Text)]
        text = "\n\n".join(passage.text for passage in passages)
        parts: list[Part] = [Text(text)] if text else []
        return replace(said[-1], parts=(*parts, *others))

    def _with(self, closing: Message) -> Message:
        spoken = self.whole()
        earlier = [part for part in spoken.parts if part not in closing.parts] if spoken else []
        return replace(closing, parts=(*earlier, *closing.parts))


def stands_alone(closing: Message) -> bool:
    """Whether a last status message looks like a whole answer, and not like the end of one."""
    return closing.text[:1].isupper() and not _SIGN_OFF.fullmatch(closing.text.strip())


def _ends(said: Sequence[Message], closing: Message) -> bool:
    """Whether the last status message is only the last piece."""
    left, right = said[-1].text, closing.text
    if not left or not right:
        return False
    if make_json([message.text for message in _runs([*said, closing])[-1]]):
        return True
    if left == right:
        return False
    if said[-1].id == closing.id:
        return True
    separate = starts_anew(left.rstrip(), right) or announces_work(left, right, closing=True)
    return continues(left, right) and not separate


def _passages(messages: Sequence[Message]) -> list[_Passage]:
    passages: list[_Passage] = []
    for run in _runs([message for message in messages if message.text]):
        texts = without_copies([_text(message) for message in run])
        one_id = len({message.id for message in run}) == 1 and not all(text[0].isupper() for text in texts)
        if len(texts) > 1 and (one_id or are_pieces(texts)):
            found = [_Passage("".join(texts), True)]
        else:
            found = [_Passage(text, len(texts) < len(run)) for text in texts]
        for passage in found:
            if passages and squeezed(passage.text).startswith(squeezed(passages[-1].text)):
                passage = _Passage(passage.text, passages.pop().pieced or passage.pieced)
            passages.append(passage)
    return passages


def _runs(messages: Sequence[Message]) -> list[list[Message]]:
    """The messages, divided wherever one clearly starts anew."""
    runs: list[list[Message]] = []
    for message in messages:
        if runs and _goes_on(runs[-1], message):
            runs[-1].append(message)
        else:
            runs.append([message])
    return runs


def _goes_on(run: Sequence[Message], message: Message) -> bool:
    left, right = run[-1].text, message.text
    if run[-1].id == message.id:
        return True
    opens_json = right.startswith("{") and len(run) == 1 and left[:1].isupper() and left[-1:].isalnum()
    return not (starts_anew(left, right) or opens_json or (len(run) == 1 and announces_work(left, right)))


def _text(message: Message) -> str:
    texts = [part.text for part in message.parts if isinstance(part, Text)]
    return "".join(texts) if are_pieces(texts) else message.text
