import asyncio

import pytest

from adapters.store.database import Keyed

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
