"""Finding the runs that fit a query which has words in it."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from itertools import islice

from msgspec import Struct

from isthmus.adapters.store.database import Database, Dialect
from isthmus.adapters.store.logs import NEWEST_FIRST, conditions, decode_task
from isthmus.adapters.store.search.documents import IN_STEP, owner_term
from isthmus.adapters.store.search.indexer import Indexer
from isthmus.adapters.store.search.terms import indexed, sought
from isthmus.gateway.service.tasks import is_id
from isthmus.gateway.storage.tasks import Query
from isthmus.gateway.tasks.task import Task

MOST_TERMS = 100
FEW = 1000
"""Up to this many hits are simply sorted. With more, the newest runs are tried first."""
RECENT = 500


class Syntax(Struct, frozen=True):
    """How an engine is asked. A term has no quotes or operators in it, so nothing that was typed is read as syntax."""

    quote: str
    both: str
    either: str
    all_hits: str
    hits_among: str
    """Tests the runs in `$2` one by one, rather than go through all the hits."""

    def expression(self, required: Iterable[Iterable[str]]) -> str:
        """One term out of each of `required`."""
        choices = (self.either.join(f"{self.quote}{term}{self.quote}" for term in terms) for terms in required)
        return self.both.join(f"({choice})" for choice in choices)


_SYNTAX: dict[Dialect, Syntax] = {
    "sqlite": Syntax(
        quote='"',
        both=" AND ",
        either=" OR ",
        all_hits="SELECT root_id FROM search_index($1) CROSS JOIN search_terms ON id = search_index.rowid",
        hits_among="SELECT root_id FROM search_terms WHERE root_id = ANY($2)"
        " AND EXISTS (SELECT 1 FROM search_index($1) WHERE search_index.rowid = id LIMIT 1)",
    ),
    "postgres": Syntax(
        quote="'",
        both=" & ",
        either=" | ",
        all_hits="SELECT root_id FROM search_terms WHERE array_to_tsvector(string_to_array(terms, ' ')) @@ $1::tsquery",
        hits_among="SELECT root_id FROM search_terms WHERE root_id = ANY($2)"
        " AND array_to_tsvector(string_to_array(terms || '', ' ')) @@ $1::tsquery",
    ),
}


class Finder:
    """Answers searches, having brought the index up to date."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._syntax = _SYNTAX[database.dialect]
        self._catching_up = asyncio.Lock()

    async def find(self, query: Query) -> list[Task]:
        terms = list(dict.fromkeys(islice(sought(query.search or ""), MOST_TERMS)))
        if not terms:
            return []
        indexer = Indexer(self._database, query.secrets)
        async with self._catching_up:
            await indexer.catch_up()
        found = await self._hits(terms, query)
        # A run may have been indexed before a secret was the gateway's, or by a process that was not given it.
        if any(term in terms for secret in query.secrets for term in indexed(secret)):
            reread: set[str] = set()
            while doubtful := [root_id for root_id in found if root_id not in reread]:
                await indexer.index(doubtful)
                reread.update(doubtful)
                found = await self._hits(terms, query)
        rows = await self._database.rows("SELECT body FROM tasks WHERE id = ANY($1)", found)
        tasks = {task.id: task for task in (decode_task(body) for (body,) in rows)}
        return [tasks[root_id] for root_id in found if root_id in tasks]

    async def _hits(self, terms: list[str], query: Query) -> list[str]:
        """The ids on the page, in order."""
        required = [[term, IN_STEP + term] if query.search_steps else [term] for term in terms]
        if query.caller is not None:
            required.append([owner_term(query.caller)])
        expression = self._syntax.expression(required)
        hits = await self._ids(f"{self._syntax.all_hits} LIMIT {FEW + 1}", expression)
        if len(hits) <= FEW:
            typed = (query.search or "").strip()
            return await self._page("id = ANY($1)", [*hits, typed] if is_id(typed) else hits, query)
        recent = await self._recent_hits(expression, query)
        if len(recent) >= query.limit:
            return recent[: query.limit]
        return await self._page(f"id IN ({self._syntax.all_hits})", expression, query)

    async def _recent_hits(self, expression: str, query: Query) -> list[str]:
        where, arguments = conditions(query)
        recent = await self._ids(f"SELECT id FROM tasks WHERE {where} {NEWEST_FIRST} LIMIT {RECENT}", *arguments)
        hits = set(await self._ids(self._syntax.hits_among, expression, recent))
        return [root_id for root_id in recent if root_id in hits]

    async def _page(self, is_hit: str, argument: object, query: Query) -> list[str]:
        """The hits are gathered first. Left free, a planner would walk all the tasks in order and test each."""
        where, arguments = conditions(query, argument)
        hits = f"SELECT id, root_id, caller, card, context_id, state, updated_at FROM tasks WHERE {is_hit}"
        page = f"SELECT id FROM hits WHERE {where} {NEWEST_FIRST} LIMIT {query.limit:d}"
        return await self._ids(f"WITH hits AS MATERIALIZED ({hits}) {page}", *arguments)

    async def _ids(self, sql: str, *arguments: object) -> list[str]:
        return [row[0] for row in await self._database.scan(sql, *arguments)]
