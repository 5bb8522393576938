"""Asking one query for many keys at once, where each would be a round trip."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable

from isthmus.adapters.store.database import Keyed, Row, Write

Fetch = Callable[..., Awaitable[list[Row]]]


async def _by_key(fetch: Fetch, query: Keyed, keys: list[str]) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {key: [] for key in keys}
    for row in await fetch(query.many, list(found)):
        found[row[0]].append(row)
    return found


async def read_ahead(fetch: Fetch, batch: list[Write]) -> dict[int, list[Row]]:
    """What writes say that they will read, by their `id`. Not for one whose key an earlier write may change."""
    asking: dict[Keyed, dict[int, str]] = defaultdict(dict)
    taken: set[str] = set()
    for write in batch:
        if write.reads and write.reads[1] not in taken:
            asking[write.reads[0]][id(write)] = write.reads[1]
        taken.update(write.locks)
    ahead: dict[int, list[Row]] = {}
    for query, keys in asking.items():
        if len(keys) > 1:
            found = await _by_key(fetch, query, list(keys.values()))
            ahead |= {write: found[key] for write, key in keys.items()}
    return ahead


class Pooled:
    """Keys asked for while a query is on its way go together in the next, so no answer predates its question."""

    def __init__(self, fetch: Fetch, query: Keyed) -> None:
        self._fetch = fetch
        self._query = query
        self._waiting: list[tuple[str, asyncio.Future[list[Row]]]] = []
        self._asker: asyncio.Task[None] | None = None

    async def rows(self, key: str) -> list[Row]:
        answer: asyncio.Future[list[Row]] = asyncio.get_running_loop().create_future()
        self._waiting.append((key, answer))
        self._asker = self._asker or asyncio.create_task(self._ask())
        return await answer

    async def _ask(self) -> None:
        while self._waiting:
            asked, self._waiting = self._waiting, []
            try:
                found = await _by_key(self._fetch, self._query, [key for key, _ in asked])
            except Exception as error:
                for _, answer in asked:
                    if not answer.done():
                        answer.set_exception(error)
            else:
                for key, answer in asked:
                    if not answer.done():
                        answer.set_result(found[key])
        self._asker = None
