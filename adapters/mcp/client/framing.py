"""Finding the JSON objects in a server's output, which may hold logs, and messages that span or share lines."""

import json
import math
import re
from collections.abc import Callable, Iterator

import msgspec

from isthmus.gateway.json import Json
from isthmus.gateway.json_pieces import decode

_START = re.compile(r'\{\s*(?:"|\Z)')
_MESSAGE = re.compile(r'^\{\s*"(jsonrpc|id|result)"', re.MULTILINE)
_HALF_A_PAIR = re.compile("[\ud800-\udfff]")
_MOST_FALSE_STARTS = 100


def _finite(text: str) -> float | None:
    number = float(text)
    return number if math.isfinite(number) else None


_LENIENT = json.JSONDecoder(strict=False, parse_constant=_finite, parse_float=_finite)


def objects_in(body: bytes) -> list[dict[str, Json]]:
    """The objects in a whole body or event."""
    if (clean := _clean(body)) is not None:
        return [clean]
    framer = Framer(lambda _: None)
    return [*framer.feed(body + b"\n"), *framer.finish()]


class Framer:
    """Reads a stream. NaN and infinities become null, and half a surrogate pair becomes U+FFFD."""

    def __init__(self, unreadable: Callable[[str], None]) -> None:
        """`unreadable` is given each stretch of text that is no JSON."""
        self._unreadable = unreadable
        self._line = bytearray()
        self._held = bytearray()
        """Whole lines that may be the beginning of an object."""

    @property
    def size(self) -> int:
        """The bytes of the message that is not yet complete."""
        return len(self._line) + len(self._held)

    def feed(self, chunk: bytes) -> Iterator[dict[str, Json]]:
        *ends, rest = chunk.split(b"\n")
        may_be_complete = False
        for end in ends:
            line, self._line = b"".join([self._line, end]), bytearray()
            if line.startswith(b"{") and (clean := _clean(line)) and "jsonrpc" in clean:
                yield from self.finish()
                yield clean
            else:
                self._held += line + b"\n"
                may_be_complete |= not line[:1].isspace() or b'"jsonrpc"' in line
        if may_be_complete or self._held[-8:].rstrip().endswith(b"}"):
            yield from self._scan(last=False)
        self._line += rest
        # Some programs end a message with no newline.
        if rest.endswith(b"}") and not self._held and (clean := _clean(bytes(self._line))):
            self._line = bytearray()
            yield clean

    def finish(self) -> Iterator[dict[str, Json]]:
        """Gives up waiting for the rest of an object."""
        return self._scan(last=True)

    def _scan(self, *, last: bool) -> Iterator[dict[str, Json]]:
        text, self._held = self._held.decode(errors="replace"), bytearray()
        done = at = false_starts = 0
        while false_starts < _MOST_FALSE_STARTS and (start := _START.search(text, at)):
            try:
                value, at = _LENIENT.raw_decode(text, start.start())
                value = json.loads(_HALF_A_PAIR.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
            except json.JSONDecodeError as error:
                if not last and (error.pos >= len(text) or error.msg.startswith("Unterminated")):
                    self._held += text[start.start() :].encode()
                    text = text[: start.start()]
                    break
                at, false_starts = max(error.pos - 2, start.start() + 1), false_starts + 1
                if _MESSAGE.match(text, start.start()):  # The data inside a broken message must not pass for one.
                    at = text.index("\n", at)
            except (RecursionError, ValueError):
                break
            else:
                self._skip(text[done : start.start()])
                done = at
                yield value
        self._skip(text[done:])

    def _skip(self, text: str) -> None:
        if text.strip("\ufeff[], \t\r\n"):
            self._unreadable(text)


def _clean(text: bytes) -> dict[str, Json] | None:
    try:
        value = decode(text)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
