"""What a target has been told lately. It is stored with the target's position, so all replicas share it."""

import msgspec

from isthmus.gateway.hashing import short_hash

_marks = msgspec.json.Decoder(dict[str, tuple[int, int]]).decode


def _key(subject: object) -> str:
    return short_hash(msgspec.json.encode(subject), 16)


class Memory:
    """Marks that expire, each with a count. Its time is that of the record being read, not the clock's."""

    def __init__(self, stored: bytes) -> None:
        self.time = 0
        self._marks = _marks(stored)

    def has(self, *subject: object) -> bool:
        return bool(self._marks) and self._marks.get(_key(subject), (0, 0))[0] > self.time

    def mark(self, *subject: object, lasting: int) -> None:
        """Marking it again makes it last from now."""
        self._marks[_key(subject)] = (self.time + lasting, 1)

    def clear(self, *subject: object) -> None:
        if self._marks:
            self._marks.pop(_key(subject), None)

    def count(self, *subject: object, within: int) -> int:
        """Counts one more. The count starts afresh once the first is `within` old."""
        until, count = self._marks[_key(subject)] if self.has(*subject) else (self.time + within, 0)
        self._marks[_key(subject)] = (until, count + 1)
        return count + 1

    def stored(self) -> bytes:
        return msgspec.json.encode({key: mark for key, mark in self._marks.items() if mark[0] > self.time})
