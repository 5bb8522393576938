import asyncio

import pytest

from isthmus.adapters.store import commit_delay
from isthmus.adapters.store.write_queue import WriteQueue

pytestmark = pytest.mark.anyio


class Write:
    caller, size = "", 0


@pytest.fixture
def batches():
    return []


@pytest.fixture
async def add(batches, monkeypatch):
    """Queues some writes together, and lets the queue do what it will without waiting."""

    async def store(batch):
        batches.append(len(batch))

    async def add(count, can_wait=True):
        for _ in range(count):
            queue.add(Write(), can_wait=can_wait)
        for _ in range(10):
            await asyncio.sleep(0)

    monkeypatch.setattr(commit_delay, "LONGEST", 600)
    queue = WriteQueue(store, 128, 1000)
    yield add
    await add(128)
    await queue.close()


async def test_one_or_two_writers_never_wait(add, batches):
    for count in (1, 2, 1, 1):
        await add(count)
    assert batches == [1, 2, 1, 1]


async def test_after_a_crowd_a_commit_waits_until_as_many_have_come(add, batches):
    for count in (4, 1, 2):
        await add(count)
    assert batches == [4]
    await add(1)
    assert batches == [4, 4]


async def test_a_crowd_that_has_left_is_waited_for_briefly_and_then_not_at_all(add, batches, monkeypatch):
    monkeypatch.setattr(commit_delay, "LONGEST", 0.001)
    for count in (4, 1):
        await add(count)
        await asyncio.sleep(0.01)
    await add(1)
    await asyncio.sleep(0.01)
    monkeypatch.setattr(commit_delay, "LONGEST", 600)
    await add(1)
    await add(1)
    assert batches == [4, 1, 1, 1, 1]


async def test_a_write_that_cannot_wait_takes_the_others_along(add, batches):
    await add(8)
    await add(2)
    await add(1, can_wait=False)
    await add(1, can_wait=False)
    assert batches == [8, 3, 1]
