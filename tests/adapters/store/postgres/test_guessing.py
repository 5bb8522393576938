"""A run's usual writes take one round trip, and are as safe as those that read first."""

import asyncio
import zlib

import asyncpg
import pytest

from isthmus.adapters.store.postgres import batch
from isthmus.adapters.store.postgres.locks import LOCK_SPACE, LOCKS
from isthmus.adapters.store.tasks import TaskRows
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.storage.tasks import Change, Key
from isthmus.gateway.tasks.events import Status, Step
from isthmus.gateway.tasks.leases import Fenced, Lease, Ownership
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import begin
from isthmus.wiring.store import connected
from tests.support.core import until
from tests.support.postgres import sql

pytestmark = pytest.mark.anyio

WAITING = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'advisory' AND datname = current_database()"


@pytest.fixture
async def rows(postgres_url):
    async with connected(postgres_url) as database:
        yield TaskRows(database)


@pytest.fixture
def guesses(monkeypatch):
    """Whether each batch that tried was stored by guessing."""
    outcomes, real = [], batch.stored_by_guessing

    async def noting(connection, writes):
        outcomes.append(await real(connection, writes))
        return outcomes[-1]

    monkeypatch.setattr(batch, "stored_by_guessing", noting)
    return outcomes


def new_task():
    return begin("echo", "digest", Caller("alice"), None)


def create(rows, task, *keys):
    change = Change(keys=[*map(Key, keys)], ownership=Ownership(owner="here", due_at=0))
    change.log(task, task.status)
    return rows.create(task, change, (), False)


def commit(rows, task, number, event):
    change = Change()
    change.log(task, event)
    return rows.commit(Lease(task.id, 1), number, change)


async def test_starts_steps_and_endings_are_each_one_transaction_also_when_mixed(rows, guesses, postgres_url):
    first, second, third = new_task(), new_task(), new_task()
    await asyncio.gather(create(rows, first, "key"), create(rows, second))
    await commit(rows, first, 1, Step("a", 1))
    await asyncio.gather(
        commit(rows, first, 2, Status(State.COMPLETED)), commit(rows, second, 1, Step("b", 2)), create(rows, third)
    )
    assert guesses == [True, True, True]
    assert sql(postgres_url, "SELECT count(DISTINCT xmin::text) FROM events") == [(3,)]
    assert dict(sql(postgres_url, "SELECT root_id, commits FROM runs")) == {second.id: 1, third.id: 0}
    assert [await rows.steps(task.id) for task in (first, second)] == [{"a": 1}, {"b": 2}]


async def test_one_wrong_guess_stores_nothing_twice_and_costs_the_others_nothing(rows, guesses, postgres_url):
    first, repeat, other = new_task(), new_task(), new_task()
    await create(rows, first, "key")
    assert await asyncio.gather(create(rows, repeat, "key"), create(rows, other)) == [first.id, other.id]
    assert guesses == [True, False]
    assert {task_id for (task_id,) in sql(postgres_url, "SELECT task_id FROM events")} == {first.id, other.id}


async def test_equal_sends_in_one_batch_are_one_task(rows):
    first = new_task()
    assert await asyncio.gather(create(rows, first, "key"), create(rows, new_task(), "key")) == [first.id] * 2


@pytest.mark.parametrize("meanwhile", ["UPDATE runs SET fence = 2", "DELETE FROM runs"])
async def test_a_guess_is_checked_against_what_was_stored_while_it_waited_for_its_lock(rows, postgres_url, meanwhile):
    await create(rows, task := new_task())
    other = await asyncpg.connect(postgres_url)
    try:
        key = zlib.crc32(task.id.encode()) % LOCKS
        await other.execute(f"BEGIN; SELECT pg_advisory_xact_lock({LOCK_SPACE}, {key})")
        committing = asyncio.create_task(commit(rows, task, 1, Step("late", True)))
        await until(lambda: sql(postgres_url, WAITING))
        await other.execute(f"{meanwhile}; COMMIT")
    finally:
        await other.close()
    with pytest.raises(Fenced):
        await committing
    assert await rows.steps(task.id) == {}


@pytest.mark.parametrize("keys", [(), ("key",)])
async def test_a_write_whose_answer_was_lost_is_stored_once(rows, postgres_url, monkeypatch, keys):
    real = batch.stored_by_guessing

    async def unanswered(connection, writes):
        assert await real(connection, writes)
        raise ConnectionResetError

    monkeypatch.setattr(batch, "stored_by_guessing", unanswered)
    task = new_task()
    assert await create(rows, task, *keys) == task.id
    await commit(rows, task, 1, Step("a", 1))
    assert sql(postgres_url, "SELECT seq FROM events ORDER BY seq") == [(1,), (2,)]


async def test_a_start_whose_connection_broke_while_it_was_being_stored_is_stored_once(rows, postgres_url, monkeypatch):
    sql(
        postgres_url,
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.5); RETURN NULL; END'",
    )
    sql(postgres_url, "CREATE TRIGGER slow AFTER INSERT ON runs EXECUTE FUNCTION slow()")
    real, sleeping = batch.stored_by_guessing, "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"

    async def broken(connection, writes):
        other = await asyncpg.connect(postgres_url)
        late.append((asyncio.create_task(real(other, writes)), other))
        await until(lambda: late[0][0].done() or sql(postgres_url, sleeping))
        raise ConnectionResetError

    late = []
    monkeypatch.setattr(batch, "stored_by_guessing", broken)
    task = new_task()
    assert await create(rows, task) == task.id
    [(storing, other)] = late
    assert await storing
    await other.close()
    assert sql(postgres_url, "SELECT root_id FROM runs") == [(task.id,)]
