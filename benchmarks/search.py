"""Compares searches of a million tasks with searches of a thousand that have the same hits, on both stores.

python -m benchmarks.search [--tasks 1000000]
"""

import argparse
import asyncio
import os
import random
import statistics
import tempfile
import time
import uuid
from contextlib import closing
from itertools import accumulate
from pathlib import Path

import apsw

from isthmus.adapters.store.search.documents import owner_term
from isthmus.adapters.store.search.indexer import Indexer
from isthmus.adapters.store.search.terms import indexed
from isthmus.adapters.store.tasks import TaskRows
from isthmus.adapters.store.transfer import transfer
from isthmus.gateway.clock import DAY, now
from isthmus.gateway.storage.tasks import Query
from isthmus.wiring import maintenance
from isthmus.wiring.store import connected
from tests.support.core import core
from tests.support.homes import python_card
from tests.support.postgres import PostgresServer, sql

FEW = 1000
HITS = 20
ROUNDS = 100
MOST = 5
"""How many times as long a search of the large store may take."""
WORDS = [f"w{rank}" for rank in range(50_000)]
WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
HIT = " ".join(dict.fromkeys(indexed("zebra 北京大学的发票")))

SAME_HITS = {
    "a rare word": (Query(search="zebra", search_steps=True), HITS),
    "a rare word and one in every task": (Query(search="hello zebra", search_steps=True), HITS),
    "Chinese": (Query(search="北京大学", search_steps=True), HITS),
    "a caller's own, by a word in every task": (Query(search="hello", caller="alice"), HITS),
    "no hit": (Query(search="okapi", search_steps=True), 0),
}
ALL_HITS = {"a word in every task, first page": (Query(search="hello", search_steps=True), 50)}


def sentence():
    """Twenty words, each as likely as its rank makes it in a real language."""
    return " ".join(["hello", *dict.fromkeys(random.choices(WORDS, cum_weights=WEIGHTS, k=20))])


async def _model_task(home):
    async with core(home, {"echo": python_card("echo")}) as gateway:
        return (await gateway.run("echo")).task


def fill(home, count):
    """Stores copies of a task with their terms, but no logs, which a search does not read. The hits are spread out."""
    model, began = asyncio.run(_model_task(home)), now() - 30 * DAY
    with closing(apsw.Connection(str(file := home / ".isthmus" / "isthmus.db"))) as db:
        body = db.execute("SELECT body FROM tasks").get
        db.execute("PRAGMA journal_mode = OFF").fetchall()
        db.execute("PRAGMA synchronous = OFF; PRAGMA cache_size = -500000; BEGIN")
        db.execute("DELETE FROM tasks; DELETE FROM search_queue; DELETE FROM search_terms")
        db.execute("CREATE TEMP TABLE terms (root_id, terms)")
        for number in range(count):
            at, hit = began + number * 30 * DAY // count, number % (count // HITS) == 0
            task_id, caller = str(uuid.UUID(int=at << 80 | number)), "alice" if hit else f"caller-{number % 1000}"
            row = (task_id, caller, at, body.replace(model.id.encode(), task_id.encode()))
            db.execute("INSERT INTO tasks VALUES (?1, NULL, ?2, 'echo', ?1, 'completed', ?3, 4, ?4)", row)
            terms = " ".join([owner_term(caller), sentence(), *([HIT] if hit else [])])
            db.execute("INSERT INTO terms VALUES (?, ?)", (task_id, terms))
        db.execute("INSERT INTO search_terms (root_id, entries, terms) SELECT root_id, 4, terms FROM terms; COMMIT")
    return file


async def copied(file, postgres):
    async with connected(url := postgres.create()):
        [(index,)] = sql(url, "SELECT pg_get_indexdef('search_index'::regclass)")
        sql(url, "DROP INDEX search_index")  # It is quicker to build afterwards.
    await transfer(file, url)
    sql(url, index)
    sql(url, "VACUUM")  # As autovacuum would have, long before a store grew so large.
    return url


async def compare(store, small, large):
    """The stores take turns, so that whatever else the machine does falls on both. Returns the worst ratio."""
    ratios = {}
    async with connected(small) as one, connected(large) as other:
        sides = TaskRows(one), TaskRows(other)
        for name, (query, hits) in (SAME_HITS | ALL_HITS).items():
            times = [], []
            for turn in range(2 * ROUNDS):
                began = time.perf_counter()
                assert len(await sides[turn % 2].find(query)) == hits
                times[turn % 2].append(time.perf_counter() - began)
            few, many = (statistics.median(each) * 1000 for each in times)
            ratios[name] = many / few
            print(f"{store}, {name}: median {few:.2f} ms and {many:.2f} ms, {many / few:.2f} times", flush=True)
    return max(ratios[name] for name in SAME_HITS)


async def indexing_cost(store, home):
    """This process's CPU, for calls made within it: so without HTTP, which would make a call dearer."""
    maintenance.INDEX_EVERY = 3600
    async with core(home, {"echo": python_card("echo")}) as gateway:
        began = time.process_time()
        for _ in range(FEW):
            await gateway.run("echo", sentence())
        called = time.process_time()
        await Indexer(gateway.parts.database, ()).catch_up()
        calls, indexing = called - began, time.process_time() - called
    print(f"{store}: indexing a run takes {indexing / FEW * 1000:.2f} ms of CPU, {indexing / calls:.0%} of its call's")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=1_000_000)
    options = parser.parse_args()
    random.seed(1)
    with tempfile.TemporaryDirectory() as scratch, PostgresServer() as postgres:
        for store, url in (("PostgreSQL", postgres.create()), ("SQLite", "")):
            os.environ["ISTHMUS_DATABASE"] = url
            asyncio.run(indexing_cost(store, Path(scratch, store)))
        files = fill(Path(scratch, "small"), FEW), fill(Path(scratch, "large"), options.tasks)
        worst = asyncio.run(compare("SQLite", *files))
        urls = [asyncio.run(copied(file, postgres)) for file in files]
        worst = max(worst, asyncio.run(compare("PostgreSQL", *urls)))
    assert worst <= MOST, f"a search of the large store took {worst:.1f} times as long"


if __name__ == "__main__":
    main()
