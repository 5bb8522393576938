"""Joining statements that do not depend on each other into one, which takes one round trip."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, cast

from isthmus.adapters.store.database import Bulk
from isthmus.adapters.store.postgres.backlog import Group

MOST_BYTES = 1_000_000
"""Beyond this a group goes row by row: arrays are copied whole, while the server waits with the locks held."""

Sending = tuple[str, list[tuple[Any, ...]]]
"""A statement, and its arguments for each time that it is to be run."""
Shape = tuple[tuple[str, int], ...]
"""Pieces of SQL, each with the number of its parameters."""


def fused(groups: list[Group]) -> Iterator[Sending]:
    """The parts of one statement cannot see each other's work, so a group that may need to begins the next."""
    together: list[Group] = []
    for group in groups:
        bulk = _is_bulk(group)
        if together and (not bulk or _follows(group, together)):
            yield _as_one(together)
            together = []
        if bulk:
            together.append(group)
        else:
            yield str(group.sql), group.arguments
    if together:
        yield _as_one(together)


def joinable(groups: list[Group]) -> bool:
    """Whether they can all be parts of one statement."""
    return all(_is_bulk(group) and not _follows(group, groups[:place]) for place, group in enumerate(groups))


def columns_of(groups: list[Group]) -> tuple[Shape, tuple[Any, ...]]:
    """For groups that are joinable: their statements for many rows, and the arrays that those take."""
    shape = tuple((cast(Bulk, group.sql).many, len(group.arguments[0])) for group in groups)
    return shape, tuple([column for group in groups for column in zip(*group.arguments, strict=True)])


def parts_of(shape: Shape, taken: int = 0, source: str = "") -> list[str]:
    """The statements for a `WITH`, after `taken` parameters."""
    parts = []
    for sql, count in shape:
        parts.append(f"part{taken} AS ({renumbered(sql, taken, source)})")
        taken += count
    return parts


def renumbered(sql: str, by: int, source: str = "") -> str:
    """It also hides each array in a subquery. A planner that could see their lengths would plan anew every time."""
    return re.sub(
        r"\$(\d+)(::\w+\[\])", lambda found: f"(SELECT ${int(found[1]) + by}{found[2]}{source}){found[2]}", sql
    )


def _is_bulk(group: Group) -> bool:
    if not (isinstance(group.sql, Bulk) and group.sql.takes(group.arguments)):
        return False
    return sum([len(value) for each in group.arguments for value in each if type(value) is bytes]) <= MOST_BYTES


def _follows(group: Group, earlier: list[Group]) -> bool:
    return any(each.precedes(group.tables, group.locks) for each in earlier)


def _as_one(together: list[Group]) -> Sending:
    shape, columns = columns_of(together)
    return _joined(shape), [columns]


@lru_cache(256)
def _joined(shape: Shape) -> str:
    return f"WITH {', '.join(parts_of(shape))} SELECT"
