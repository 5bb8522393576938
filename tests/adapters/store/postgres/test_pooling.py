import asyncio
import gc

import pytest

from isthmus.adapters.store.database import Keyed
from isthmus.gateway.background import cancel_and_wait
from isthmus.wiring.store import connected
from tests.support.core import until

pytestmark = pytest.mark.anyio

KEYS = Keyed("task_keys", "digest", "expires_at")


async def test_writes_that_read_ahead_still_see_the_earlier_writes_of_their_batch(database):
    for key in "abc":
        await database.execute("INSERT INTO task_keys VALUES ($1, 'task', 0)", key)

    def add_one(key):
        async def work(transaction):
            [(_, count)] = await transaction.rows(KEYS.one, key)
            transaction.put("UPDATE task_keys SET expires_at = $2 WHERE digest = $1", key, count + 1)
            return count

        return database.write(work, key, reads=(KEYS, key))

    assert await asyncio.gather(*map(add_one, "abacab")) == [0, 0, 1, 0, 2, 1]
    answers = await asyncio.gather(*(database.keyed(KEYS, key) for key in "abcxa"))
    assert [[row[1] for row in rows] for rows in answers] == [[3], [2], [1], [], [3]]


async def test_a_read_whose_caller_left_fails_quietly_when_the_database_closes(postgres_url):
    loop, reported = asyncio.get_running_loop(), []
    usual = loop.get_exception_handler()
    loop.set_exception_handler(lambda _, context: reported.append(context))
    try:
        others = asyncio.all_tasks()
        async with connected(postgres_url) as database:
            read = asyncio.create_task(database.rows("SELECT pg_sleep(5)"))
            await asyncio.sleep(0.2)
            await cancel_and_wait(read)
        await until(lambda: asyncio.all_tasks() <= others)
        del read
        gc.collect()
    finally:
        loop.set_exception_handler(usual)
    assert reported == []
