"""Adds search to the reading half of the store."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from isthmus.adapters.store.contexts import ContextLogs
from isthmus.gateway.storage.tasks import Query
from isthmus.gateway.tasks.task import Task

if TYPE_CHECKING:
    from isthmus.adapters.store.search.finder import Finder


class SearchableLogs(ContextLogs):
    """Takes a query that has words to the index, and any other straight to the tasks."""

    async def find(self, query: Query) -> list[Task]:
        return await (self._finder.find(query) if _has_words(query) else super().find(query))

    async def count(self, query: Query, most: int) -> int:
        if _has_words(query):
            return len(await self._finder.find(replace(query, limit=most)))
        return await super().count(query, most)

    @cached_property
    def _finder(self) -> Finder:
        from isthmus.adapters.store.search.finder import Finder  # Its patterns take a moment to compile.

        return Finder(self._database)


def _has_words(query: Query) -> bool:
    return bool(query.search and query.search.strip())
