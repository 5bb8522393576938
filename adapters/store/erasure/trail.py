"""Taking a caller's free text out of the audit trail, and recording that in it."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

import msgspec
from msgspec import Struct

from isthmus.adapters.store.audit import AuditRows, put_records
from isthmus.adapters.store.database import Database, Transaction
from isthmus.gateway.audit.chain import START, Link, Sealed, fingerprint, in_place_of, is_erased
from isthmus.gateway.audit.erasure import concerns, without_text
from isthmus.gateway.audit.records import Record
from isthmus.gateway.json import Json

BATCH = 2000
"""The most records that one `forgotten` record vouches for."""


class Replacement(Struct, frozen=True):
    """The new body of the record at a position."""

    position: int
    body: bytes


class TrailEraser:
    """Finds and rewrites the records about one caller."""

    def __init__(self, database: Database, caller: str) -> None:
        self._database = database
        self._trail = AuditRows(database)
        self._caller = caller

    async def count(self) -> tuple[int, int]:
        """How many records concern the caller, and how many of those have free text."""
        has_text = [replacement is not None async for replacement in self._replacements()]
        return len(has_text), sum(has_text)

    async def erase(self, detail: dict[str, Json]) -> None:
        """Adds a `forgotten` record with `detail`, whether or not there is any text to take out."""
        replacements = [replacement async for replacement in self._replacements() if replacement]
        for start in range(0, len(replacements) or 1, BATCH):
            await self._database.write(partial(self._replace, replacements[start : start + BATCH], detail), "audit")
        await self._trail.seal()

    async def _replace(self, batch: list[Replacement], detail: dict[str, Json], transaction: Transaction) -> None:
        for each in batch:
            transaction.put("UPDATE audit SET body = $2 WHERE position = $1", each.position, each.body)
        erased = [fingerprint(each.body) for each in batch]
        put_records(transaction, [Record("forgotten", self._caller, detail={**detail, "erased": erased})])

    async def _replacements(self) -> AsyncIterator[Replacement | None]:
        """One item for each record that concerns the caller: None if it can stay as it is."""
        await self._trail.seal()
        previous, name = START, msgspec.json.encode(self._caller)
        async for sealed in self._trail.sealed():
            if sealed.link.position != previous.position + 1:  # Those between are pruned, perhaps only just now.
                previous = await self._tail()
            if name in sealed.body:
                with suppress(msgspec.DecodeError):  # It has been tampered with, which `audit verify` reports.
                    record = msgspec.json.decode(sealed.body, type=Record)
                    if concerns(record, self._caller):
                        yield _replacement(previous, sealed, record)
            previous = sealed.link

    async def _tail(self) -> Link:
        rows = await self._database.rows("SELECT position, hash FROM audit_ends WHERE name = 'tail'")
        return Link(*rows[0]) if rows else START


def _replacement(previous: Link, sealed: Sealed, record: Record) -> Replacement | None:
    if (bare := without_text(record)) == record:
        return None
    body = msgspec.json.encode(bare)
    # A record that had been tampered with loses its text too, and goes on failing the check.
    # So does one that only claims to be erased, since it still has text.
    intact = previous.then(sealed.body) == sealed.link and not is_erased(sealed.body)
    return Replacement(sealed.link.position, in_place_of(previous, sealed.link, body) if intact else body)
