"""Reading server-sent events."""

import codecs
from typing import NamedTuple


class Event(NamedTuple):
    """One server-sent event."""

    data: bytes
    """Left undecoded, for the JSON reader."""
    name: str = "message"


class EventParser:
    """Turns a stream's chunks, cut anywhere, into events. It holds no more than it is fed, so cap the stream.

    As the standard asks, an event that the stream ends in the middle of is never given.
    """

    def __init__(self) -> None:
        self._partial = bytearray()
        self._data: list[bytes] = []
        self._name = b""
        self._after_return = False
        self._started = False

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that `chunk` completes."""
        if not chunk:
            return []
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        events = []
        for piece in chunk.splitlines(keepends=True):
            line = piece.rstrip(b"\r\n")
            if len(line) == len(piece):
                self._partial += piece
                continue
            if self._partial:
                line, self._partial = bytes(self._partial + line), bytearray()
            if event := self._take(line):
                events.append(event)
        return events

    def _take(self, line: bytes) -> Event | None:
        if not self._started:
            line, self._started = line.removeprefix(codecs.BOM_UTF8), True
        if not line:
            data, name, self._data, self._name = b"\n".join(self._data), self._name, [], b""
            # Some servers keep a connection alive with empty events.
            return Event(data, name.decode(errors="replace") or "message") if data else None
        field, _, value = line.partition(b":")
        if field == b"data":
            self._data.append(value.removeprefix(b" "))
        elif field == b"event":
            self._name = value.removeprefix(b" ")
        return None
