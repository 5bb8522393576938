"""Storing a batch in one round trip, by guessing what its writes will read.

One statement is sent twice in a row, which the server runs as one transaction. The first time it only takes the locks.
The second time, and so seeing all that was stored under them, it checks the guesses and writes if they are right.

    WITH ok AS (SELECT WHERE $2 AND <each guess holds>),
         part AS (INSERT INTO events SELECT * FROM unnest((SELECT $3 FROM ok), ...)), ...
    SELECT <take the locks in $1>, EXISTS (SELECT FROM ok)

Unless `ok` has its row, every array is null, and so no part changes anything.
"""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from isthmus.adapters.store.database import Row, Transaction, Write
from isthmus.adapters.store.postgres.backlog import Backlog
from isthmus.adapters.store.postgres.fusing import Shape, columns_of, joinable, parts_of, renumbered
from isthmus.adapters.store.postgres.locks import lock_keys, locking

if TYPE_CHECKING:
    from isthmus.adapters.store.postgres.connections import Connection

_SEES_LOCKED_WRITES = "current_setting('transaction_isolation') = 'read committed'"


class _Unforeseen(Exception):
    """A write asked for more than was guessed."""


async def stored_by_guessing(connection: Connection, writes: list[Write]) -> bool:
    """False if nothing was stored, because the batch does not lend itself to this or a guess was wrong."""
    locks = [lock for write in writes for lock in write.locks]
    if len(set(locks)) < len(locks):
        return False
    backlog, guessed = Backlog(), defaultdict(list)
    for write in writes:
        assert write.guess is not None
        if not await _performed(write, list(write.guess.rows), backlog):
            return False
        if write.guess.condition:
            guessed[write.guess.condition].append(write.guess.arguments)
    if not joinable(backlog.groups):
        return False
    # In one order, so that the server has few statements to plan.
    conditions, groups = sorted(guessed.items()), sorted(backlog.groups, key=lambda group: group.sql)
    shape, columns = columns_of(groups)
    sql = _statement(tuple((condition, len(each[0])) for condition, each in conditions), shape)
    arrays = [*(column for _, each in conditions for column in zip(*each, strict=True)), *columns]
    locking_only, writing = (lock_keys(writes), False, *[None] * len(arrays)), (None, True, *arrays)
    _, (_, stored) = await connection.fetchmany(sql, [locking_only, writing])
    return bool(stored)


async def _performed(write: Write, guessed: list[Row], backlog: Backlog) -> bool:
    async def rows(sql: str, *arguments: Any) -> list[Row]:
        if write.reads is None or (sql, *arguments) != (write.reads[0].one, write.reads[1]):
            raise _Unforeseen
        return guessed

    transaction, write.error = Transaction(rows), None
    try:
        write.result = await write.work(transaction)
    except Exception:  # Even a refusal must rest on what is really stored.
        return False
    locks: set[object] = {id(write)}
    for sql, arguments in transaction.statements:
        backlog.add(sql, arguments, locks)
    return True


@lru_cache(256)
def _statement(conditions: Shape, changes: Shape) -> str:
    """Its parameters are the keys to lock, whether to write, and then the arrays of the guesses and the changes."""
    tests, taken = ["(SELECT $2::boolean)", _SEES_LOCKED_WRITES], 2
    for condition, count in conditions:
        tests.append(renumbered(condition, taken))
        taken += count
    parts = [f"ok AS MATERIALIZED (SELECT WHERE {' AND '.join(tests)})", *parts_of(changes, taken, " FROM ok")]
    return f"WITH {', '.join(parts)} SELECT ({locking('(SELECT $1::int[])')}), EXISTS (SELECT FROM ok)"
