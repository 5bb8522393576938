"""Joining statements that do not depend on each other into one, which takes one round trip."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from isthmus.adapters.store.database import Bulk
from isthmus.adapters.store.postgres.backlog import Group

MOST_BYTES = 1_000_000
"""Beyond this a group goes row by row: arrays are copied whole, while the server waits with the locks held."""

Sending = tuple[str, list[tuple[Any, ...]]]
"""A statement, and its arguments for each time that it is to be run."""


def fused(groups: list[Group]) -> Iterator[Sending]:
    """The parts of one statement cannot see each other's work, so a group that may need to begins the next."""
    together: list[tuple[Bulk, Group]] = []
    for group in groups:
        bulk = group.sql if isinstance(group.sql, Bulk) and group.sql.takes(group.arguments) and _small(group) else None
        if together and (not bulk or any(earlier.precedes(group.tables, group.locks) for _, earlier in together)):
            yield _as_one(together)
            together = []
        if bulk:
            together.append((bulk, group))
        else:
            yield str(group.sql), group.arguments
    if together:
        yield _as_one(together)


def _small(group: Group) -> bool:
    return sum(len(value) for each in group.arguments for value in each if type(value) is bytes) <= MOST_BYTES


def _as_one(together: list[tuple[Bulk, Group]]) -> Sending:
    columns = tuple(column for _, group in together for column in zip(*group.arguments, strict=True))
    return _joined(tuple((bulk.many, len(group.arguments[0])) for bulk, group in together)), [columns]


@lru_cache(256)
def _joined(statements: tuple[tuple[str, int], ...]) -> str:
    """Each statement comes with the number of its parameters."""
    parts, taken = [], 0
    for sql, count in statements:
        parts.append(f"part{taken} AS ({_renumbered(sql, taken)})")
        taken += count
    return f"WITH {', '.join(parts)} SELECT"


def _renumbered(sql: str, by: int) -> str:
    """It also hides each array in a subquery. A planner that could see their lengths would plan anew every time."""
    return re.sub(r"\$(\d+)(::\w+\[\])", lambda found: f"(SELECT ${int(found[1]) + by}{found[2]}){found[2]}", sql)
