"""The contract of `Database`, on both engines."""

import asyncio
import random

import pytest

from isthmus.adapters.store import schema
from isthmus.adapters.store.database import BATCH, LARGE, Bulk
from isthmus.adapters.store.schema import VERSION, NewerFormat, tables
from isthmus.gateway.errors import Invalid
from isthmus.wiring.store import connected
from tests.support.core import until

pytestmark = pytest.mark.anyio

PUT = "INSERT INTO requests VALUES ($1, $2, $3)"


@pytest.fixture
def where(store, tmp_path):
    return store or tmp_path / "isthmus.db"


def counting(*names):
    async def work(transaction):
        for name in names:
            [(last,)] = await transaction.rows("SELECT coalesce(max(number), 0) FROM requests WHERE rate = $1", name)
            transaction.put(PUT, name, last + 1, 0)
        return last + 1

    return work


async def test_values_come_back_as_they_went_in(database):
    text, body = "naïve ' \" \\ %s $1 ? 𝄞", bytes(range(256))
    await database.execute("INSERT INTO cards VALUES ($1, $2, 0)", text, body)
    await database.execute(PUT, "big", 2**62, -1)
    for read in (database.rows, database.scan):
        assert await read("SELECT digest, body FROM cards WHERE digest = ANY($1)", [text, "x"]) == [(text, body)]
        assert await read("SELECT digest FROM cards WHERE digest = ANY($1)", []) == []
        assert await read("SELECT number, at FROM requests") == [(2**62, -1)]


async def test_writes_that_share_a_lock_see_each_other_in_one_batch(database):
    numbers = await asyncio.gather(*(database.write(counting(name), name) for name in "ab" * 150))
    assert numbers == [number for number in range(1, 151) for _ in "ab"]


async def test_statements_keep_their_order(database):
    def steps(name, *statements):
        async def work(transaction):
            for statement in statements:
                transaction.put(statement, name)

        return database.write(work, name)

    add, remove = "INSERT INTO requests VALUES ($1, 1, 1)", "DELETE FROM requests WHERE rate = $1"
    double = "UPDATE requests SET at = at * 2 WHERE rate = $1"
    note = "INSERT INTO holds SELECT rate, 'copy', at FROM requests WHERE rate = $1"
    await asyncio.gather(
        steps("a", remove, double, note, add),
        steps("b", add, double, remove, add, double),
        steps("a", double, double, note),
        steps("b", note, remove),
    )
    assert await database.rows("SELECT rate, at FROM requests") == [("a", 4)]
    assert await database.rows("SELECT call, expires_at FROM holds ORDER BY call") == [("a", 4), ("b", 2)]


SET = Bulk.insert("requests", "text bigint bigint", "ON CONFLICT (rate, number) DO UPDATE SET at = excluded.at")
UNSET = Bulk.of("DELETE FROM requests WHERE rate = $1")
DOUBLE = Bulk.of("UPDATE requests SET at = at * 2 WHERE rate = $1")
LOG = Bulk.insert("audit (at, body)", "bigint bytea")


@pytest.mark.parametrize("seed", range(6))
async def test_statements_made_in_bulk_do_what_they_would_one_by_one(database, seed):
    chance, names = random.Random(seed), ["a", "{b,c}", "NULL", "d'\"\\", *map(str, range(seed * 8))]
    values, logs, writes = {}, {name: [] for name in names}, []

    def write(name, statements):
        async def work(transaction):
            for statement in statements:
                transaction.put(*statement)

        return database.write(work, name)

    for number in range(1, 60):
        name, statements = chance.choice(names), []
        for sql in chance.choices([SET, SET, UNSET, DOUBLE, LOG], k=chance.randint(1, 3)):
            statements.append({SET: (sql, name, 1, number), LOG: (sql, number, name.encode())}.get(sql, (sql, name)))
            if sql is LOG:
                logs[name].append(number)
            else:
                values[name] = {SET: number, UNSET: 0, DOUBLE: values.get(name, 0) * 2}[sql]
        writes.append(write(name, statements))
    await asyncio.gather(*writes)
    assert dict(await database.rows("SELECT rate, at FROM requests")) == {k: v for k, v in values.items() if v}
    logged = await database.rows("SELECT at, body FROM audit ORDER BY id")
    assert {name: [at for at, body in logged if body == name.encode()] for name in names} == logs


async def test_a_write_that_fails_leaves_no_trace_and_spares_its_batch(database):
    async def refusing(transaction):
        transaction.put(PUT, "refused", 1, 0)
        raise Invalid("No.")

    async def clashing(transaction):
        for _ in range(2):
            transaction.put(PUT, "clash", 1, 0)

    async def misreading(transaction):
        await transaction.rows("SELECT nothing FROM requests")

    works = [counting("a"), refusing, clashing, counting("a"), misreading, counting("a")]
    outcomes = await asyncio.gather(*(database.write(work, "a") for work in works), return_exceptions=True)
    assert [outcomes[0], outcomes[3], outcomes[5]] == [1, 2, 3]
    assert [type(outcomes[1]), *(isinstance(outcomes[n], Exception) for n in (2, 4))] == [Invalid, True, True]
    assert await database.rows("SELECT DISTINCT rate FROM requests") == [("a",)]


async def test_a_write_goes_ahead_when_its_caller_is_canceled(database):
    caller = asyncio.create_task(database.write(counting("a"), "a"))
    await asyncio.sleep(0)
    caller.cancel()
    assert await database.write(counting("a"), "a") == 2


async def test_canceled_reads_do_not_use_up_the_connections(database):
    for _ in range(20):
        reads = [asyncio.create_task(read("SELECT count(*) FROM tasks")) for read in (database.rows, database.scan)]
        await asyncio.sleep(0.001)
        for read in reads:
            read.cancel()
        await asyncio.wait(reads)
    assert await database.scan("SELECT count(*) FROM tasks") == [(0,)]


async def test_locks_hold_between_processes_in_whatever_order_they_are_named(database, where):
    async def count(each, *names):
        return [await each.write(counting(*names), *names) for _ in range(40)]

    async with connected(where) as other:
        await asyncio.gather(count(database, "a", "b"), count(other, "b", "a"), count(other, "a"), count(database, "b"))
    assert await database.rows("SELECT rate, max(number) FROM requests GROUP BY rate ORDER BY rate") == [
        ("a", 120),
        ("b", 120),
    ]


async def test_another_process_s_write_is_announced_even_if_it_leaves_at_once(database, where):
    heard = []
    database.on_change(lambda: heard.append(True))
    for number in range(3):
        async with connected(where) as other:
            heard.clear()
            await other.execute(PUT, "a", number, 0)
        await until(lambda: heard)


async def test_processes_that_start_together_migrate_once(where):
    async def start():
        async with connected(where) as database:
            assert all([await database.has_table(name) for name in tables()])
            return await database.rows("SELECT version FROM migrations ORDER BY version")

    expected = [(version,) for version in range(1, VERSION + 1)]
    assert await asyncio.gather(*(start() for _ in range(6))) == [expected] * 6


async def test_a_later_migration_keeps_the_rows_and_is_applied_whole_or_not_at_all(database, tmp_path, monkeypatch):
    await database.execute(PUT, "kept", 1, 0)
    (folder := tmp_path / "migrations" / str(VERSION + 1)).mkdir(parents=True)
    (folder / "a.sql").write_text("CREATE TABLE later (rate TEXT); INSERT INTO later SELECT rate FROM requests;")
    (folder / "b.sql").write_text("DROP TABLE absent;")
    monkeypatch.setattr(schema, "MIGRATIONS", folder.parent)
    monkeypatch.setattr(schema, "VERSION", VERSION + 1)
    with pytest.raises(Exception, match="absent"):
        await schema.migrate(database)
    assert not await database.has_table("later")

    (folder / "b.sql").unlink()
    await asyncio.gather(schema.migrate(database), schema.migrate(database))
    assert await database.rows("SELECT rate FROM later") == [("kept",)]
    assert await database.rows("SELECT max(version) FROM migrations") == [(VERSION + 1,)]


async def test_a_newer_format_is_refused_and_left_alone(database, where):
    await database.execute("INSERT INTO migrations VALUES ($1)", VERSION + 1)
    with pytest.raises(NewerFormat, match=f"format {VERSION + 1}, from a newer Isthmus"):
        async with connected(where):
            pass
    assert await database.rows("SELECT max(version) FROM migrations") == [(VERSION + 1,)]


@pytest.mark.parametrize(
    ("backlog", "size", "others"), [(BATCH * 4, 0, 0), (20, LARGE // 3, 0), (4, LARGE + 1, LARGE + 1)]
)
async def test_a_callers_backlog_of_writes_does_not_queue_another_s(database, backlog, size, others):
    writes = [database.write(counting("n"), "n", caller="hog", size=size) for _ in range(backlog)]
    *numbers, other = await asyncio.gather(*writes, database.write(counting("n"), "n", caller="other", size=others))
    assert (other, numbers) == (2, [1, *range(3, backlog + 2)])


async def test_a_small_write_waits_for_one_large_write_at_most(database):
    writes = [database.write(counting("n"), "n", size=LARGE + 1) for _ in range(4)]
    *numbers, small = await asyncio.gather(*writes, database.write(counting("n"), "n"))
    assert small in (1, 2)
    assert sorted([*numbers, small]) == [1, 2, 3, 4, 5]


async def test_large_rows_and_many_rows_come_back_whole(database):
    bodies = [bytes([number % 256]) * (3 * LARGE if number == 20 else 20_000) for number in range(500)]

    async def work(transaction):
        for number, body in enumerate(bodies):
            transaction.put("INSERT INTO events VALUES ('t', $1, 0, 0, $2)", number, body)

    await database.write(work, size=sum(map(len, bodies)))
    for first in (0, 21):
        rows = await database.rows("SELECT body FROM events WHERE task_id = 't' AND seq >= $1 ORDER BY seq", first)
        assert [row[0] for row in rows] == bodies[first:]
