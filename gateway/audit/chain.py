"""The hash chain over the audit trail, and checking it. Pure: the store feeds it records.

A record whose text has been erased no longer gives its hash. It names its old place in the chain instead, and counts
only if a later `forgotten` record, which is chained like any other, has its fingerprint.
"""

from __future__ import annotations

import hashlib
import re

import msgspec
from msgspec import Struct

from isthmus.gateway.audit.records import Record
from isthmus.gateway.errors import Invalid

_ERASED = re.compile(rb',"erased":\{"after":"([0-9a-f]{64})","hash":"([0-9a-f]{64})"\}\}')
"""How the body of such a record ends. Any other ends with its time."""
_ERASED_LENGTH = 161


class Link(Struct, frozen=True):
    """A place in the chain. Its hash vouches for every record up to there."""

    position: int
    hash: str

    def then(self, body: bytes) -> Link:
        if (place := _old_place(body)) and place[1].decode() == self.hash:
            return Link(self.position + 1, place[2].decode())
        return Link(self.position + 1, hashlib.sha256(self.hash.encode() + body).hexdigest())

    def __str__(self) -> str:
        return f"{self.position}:{self.hash}"

    @classmethod
    def parse(cls, text: str) -> Link:
        if not (found := re.fullmatch(r"([0-9]{1,18}):([0-9a-f]{64})", text.strip().lower())):
            raise Invalid("A head is a number, a colon and 64 hex digits, as `isthmus audit verify` prints it.")
        return cls(int(found[1]), found[2])


START = Link(0, "0" * 64)


def in_place_of(previous: Link, link: Link, body: bytes) -> bytes:
    """`body`, marked to stand for the record that led from `previous` to `link`."""
    return body[:-1] + f',"erased":{{"after":"{previous.hash}","hash":"{link.hash}"}}}}'.encode()


def fingerprint(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()


def is_erased(body: bytes) -> bool:
    return _old_place(body) is not None


def _old_place(body: bytes) -> re.Match[bytes] | None:
    return _ERASED.fullmatch(body[-_ERASED_LENGTH:])


class Sealed(Struct, frozen=True):
    """A stored record, with its place in the chain."""

    link: Link
    at: int
    body: bytes


class Broken(Exception):
    """The chain does not hold."""


class Verifier:
    """Is fed the records in order, from `tail`, the last that was pruned, through `head`."""

    def __init__(self, tail: Link, head: Link, lodged: Link | None = None) -> None:
        self.count = 0
        self.head = head
        self._tail = self._last = tail
        self._lodged = lodged
        self._pruned_through = START
        self._erased: dict[str, int] = {}
        """The positions of erased records that nothing has vouched for yet, by their fingerprints."""
        self._check_lodged()

    def feed(self, sealed: Sealed) -> None:
        expected, position = self._last.then(sealed.body), sealed.link.position
        if position != expected.position:
            raise Broken(f"Record {expected.position} is missing or out of place: {position} is where it should be.")
        if sealed.link != expected:
            raise Broken(f"Record {position} has been edited, or moved there from another place.")
        try:
            record = msgspec.json.decode(sealed.body, type=Record)
        except msgspec.DecodeError:
            raise Broken(f"Record {position} is not a record.") from None
        if record.at != sealed.at:
            raise Broken(f"The time of record {position} has been edited.")
        if record.kind == "pruned":
            self._pruned_through = Link(record.detail.get("position", -1), record.detail.get("hash", ""))
        if record.kind == "forgotten":
            self._vouch(position, record)
        if is_erased(sealed.body):
            # A copy that is added after a lodged head must not stand in for an edit under it.
            self._erased.setdefault(fingerprint(sealed.body), position)
        self._last = expected
        self.count += 1
        self._check_lodged()

    def finish(self) -> None:
        if self._last != self.head:
            raise Broken(f"The chain ends at record {self._last.position}, but {self.head.position} were sealed.")
        if self._erased:
            raise Broken(f"Record {min(self._erased.values())} has been edited, and no record says that it was erased.")
        # Pruning writes itself into the chain, so removing the oldest records by hand cannot pass for it.
        if self._pruned_through != self._tail:
            raise Broken(f"Records up to {self._tail.position} are gone, and no record says that they were pruned.")
        if self._lodged and self._lodged.position > self.head.position:
            raise Broken(f"The lodged head is record {self._lodged.position}, but the chain ends before it.")
        if self._lodged and self._lodged.position < self._tail.position:
            raise Broken(f"The lodged head, record {self._lodged.position}, has been pruned and cannot be checked.")

    def _vouch(self, position: int, forgotten: Record) -> None:
        try:
            fingerprints = msgspec.convert(forgotten.detail.get("erased", []), list[str])
        except msgspec.ValidationError:
            raise Broken(f"Record {position} is not a record.") from None
        erased = [self._erased.pop(each) for each in fingerprints if each in self._erased]
        # Whoever can write to the database could add such a record, so it cannot speak for a head from before it.
        if erased and self._lodged and min(erased) <= self._lodged.position < position:
            raise Broken(
                f"The lodged head cannot be checked: record {position} says that `isthmus forget` has since taken text "
                f"out of record {min(erased)}, for the caller {forgotten.caller!r:.100}. An edit can be made to look "
                "the same. Only if you know of that erasure, use the head that was lodged after it."
            )

    def _check_lodged(self) -> None:
        if self._lodged and self._lodged.position == self._last.position and self._lodged != self._last:
            raise Broken(f"The chain up to record {self._last.position} is not the one whose head was lodged.")
