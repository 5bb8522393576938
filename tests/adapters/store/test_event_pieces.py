"""An event that is stored in several writes is read, repeated and removed as one."""

import pytest

from isthmus.adapters.store import event_pieces
from isthmus.adapters.store.database import NoRoom
from isthmus.adapters.store.retention import prune
from isthmus.gateway.clock import DAY, now
from isthmus.gateway.errors import Unavailable
from isthmus.gateway.tasks.parts import File
from tests.support.core import core, outcome
from tests.support.homes import python_card

pytestmark = pytest.mark.anyio

LARGE = File("a.bin", bytes(range(256)) * 25_000, "application/octet-stream")
UNSCREENED = {"plain": {"guard": {"injection": "off"}}}
PIECES = "SELECT length(body) FROM event_pieces"


@pytest.fixture
async def gateway(tmp_path, store):
    async with core(tmp_path, {"echo": python_card("echo")}, UNSCREENED) as running:
        running.store = running.gateway.services.store
        running.database = running.store._database
        yield running


def fail_at(monkeypatch, failure, attempts):
    """Fails those of the writes of pieces, counted from 1."""
    put, made = event_pieces.Pieces._put, []

    async def failing(self, row, transaction):
        made.append(row)
        if len(made) in attempts:
            raise failure
        await put(self, row, transaction)

    monkeypatch.setattr(event_pieces.Pieces, "_put", failing)


async def test_it_comes_back_whole_after_an_outage_in_the_middle_and_goes_with_its_run(gateway, monkeypatch):
    fail_at(monkeypatch, Unavailable("The database is away."), {3})
    task = (await gateway.run("echo", LARGE)).task
    [view] = await gateway.store.views([task])
    assert LARGE in view.parts
    sizes = [size for (size,) in await gateway.database.rows(PIECES)]
    assert len(sizes) == 4 and max(sizes) == event_pieces.PIECE
    assert (await gateway.store.log_sizes([task.id]))[task.id] > 2 * len(LARGE.content)
    await prune(gateway.database, now() + DAY, now() + DAY)
    assert await gateway.database.rows(PIECES) == []


async def test_a_disk_that_fills_in_the_middle_fails_the_task_and_keeps_none_of_it(gateway, monkeypatch):
    fail_at(monkeypatch, NoRoom("The disk is full."), range(3, 100))
    view = await gateway.run("echo", LARGE)
    assert outcome(view) == ("failed", "error") and "has no room for" in view.note
    assert await gateway.database.rows(PIECES) == []
