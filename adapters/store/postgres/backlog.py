"""Statements that a batch has yet to send, grouped so that they take few round trips.

Two statements keep their order if they name the same table and their writes share a lock. Otherwise neither can depend
on the other, since the schema has no foreign keys or triggers, and a statement may join an earlier one of its shape.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from isthmus.adapters.store.schema import tables


@lru_cache(1024)
def _named(sql: str) -> frozenset[str]:
    """A statement that names no known table could touch any."""
    return tables().intersection(re.findall(r"\w+", sql)) or tables()


@dataclass(slots=True)
class Group:
    """Uses of one statement that are sent together."""

    sql: str
    tables: frozenset[str]
    locks: set[object]
    arguments: list[tuple[Any, ...]]

    def precedes(self, named: frozenset[str], locks: set[object]) -> bool:
        return not (self.tables.isdisjoint(named) or self.locks.isdisjoint(locks))


class Backlog:
    """The groups that wait, in an order that keeps each write's statements in theirs."""

    def __init__(self) -> None:
        self.groups: list[Group] = []

    def add(self, sql: str, arguments: tuple[Any, ...], locks: set[object]) -> None:
        named = _named(sql)
        for group in reversed(self.groups):
            if group.sql == sql:
                group.arguments.append(arguments)
                group.locks |= locks
                return
            if group.precedes(named, locks):
                break
        self.groups.append(Group(sql, named, set(locks), [arguments]))

    def take_before(self, sql: str, locks: set[object]) -> list[Group]:
        """The groups that must be sent before `sql` is read, in order."""
        named, locks = _named(sql), set(locks)
        due: list[Group] = []
        kept: list[Group] = []
        for group in reversed(self.groups):
            if group.precedes(named, locks):
                named |= group.tables
                locks |= group.locks
                due.append(group)
            else:
                kept.append(group)
        self.groups = kept[::-1]
        return due[::-1]
