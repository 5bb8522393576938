"""Storing a very large event in several writes, between which other callers' writes go ahead.

The pieces go first and mean nothing until the event's own row names them, so a commit is still whole or absent.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial

from isthmus.adapters.store.database import Database, Transaction
from isthmus.gateway.offload import HUGE
from isthmus.gateway.storage.tasks import Change
from isthmus.gateway.tasks.events import Step
from isthmus.gateway.tasks.leases import Lease

PIECE = 2 * HUGE
"""Bytes. More than `HUGE`, since only a row of that size is looked at for a name."""
_MARK = b"\0"
"""No JSON holds it."""
_LONGEST_NAME = 64
_PUT = "INSERT INTO event_pieces VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING"


class Pieces:
    """The pieces of one commit. Their names follow from it, so that a repeat stores none twice."""

    def __init__(
        self, database: Database, lease: Lease, number: int, is_due: Callable[[Transaction], Awaitable[bool]]
    ) -> None:
        """`is_due` says whether the commit has yet to be stored, and raises if it never can be."""
        self._database = database
        self._root_id = lease.root_id
        self._prefix = f"{lease.fence}.{number}."
        self._is_due = is_due

    async def store(self, change: Change, bodies: list[bytes], caller: str) -> list[bytes]:
        """Returns what is left for the events' own rows."""
        left = list(bodies)
        for index, ((task_id, entry), body) in enumerate(zip(change.entries, bodies, strict=True)):
            if len(body) <= 2 * PIECE:
                continue
            name, step = f"{self._prefix}{index}", int(type(entry.event) is Step)
            for start in range(PIECE, len(body), PIECE):
                put = partial(self._put, (task_id, name, start, self._root_id, step, body[start : start + PIECE]))
                # The size of all that is to come, so that the disk is not filled with what cannot be finished.
                await self._database.write(put, self._root_id, caller=caller, size=len(body) - start + PIECE)
            left[index] = body[:PIECE] + _MARK + name.encode()
        return left

    async def discard(self) -> None:
        async def work(transaction: Transaction) -> None:
            if await self._is_due(transaction):
                sql = "DELETE FROM event_pieces WHERE root_id = $1 AND name LIKE $2"
                transaction.put(sql, self._root_id, f"{self._prefix}%")

        await self._database.write(work, self._root_id)

    async def _put(self, row: tuple[object, ...], transaction: Transaction) -> None:
        if await self._is_due(transaction):
            transaction.put(_PUT, *row)


async def read_pieces(database: Database, task_id: str, seq: int) -> list[bytes]:
    """An event's body, to be joined. There is none of it if it has just been pruned."""
    for (body,) in await database.scan("SELECT body FROM events WHERE task_id = $1 AND seq = $2", task_id, seq):
        if (end := body.rfind(_MARK, -_LONGEST_NAME)) < 0:
            return [body]
        sql = "SELECT body FROM event_pieces WHERE task_id = $1 AND name = $2 ORDER BY position"
        if rest := await database.scan(sql, task_id, body[end + 1 :].decode()):
            return [body[:end], *(piece for (piece,) in rest)]
    return []
