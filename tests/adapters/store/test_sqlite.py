"""What only SQLite can do to the gateway."""

import asyncio
import threading
from contextlib import closing
from types import SimpleNamespace

import apsw
import pytest

from isthmus.adapters.store import readiness, sqlite
from isthmus.adapters.store.database import LARGE, NoRoom
from isthmus.adapters.store.facts import fact, note
from isthmus.adapters.store.readiness import Readiness
from isthmus.gateway.errors import Unavailable
from isthmus.wiring.store import connected

pytestmark = pytest.mark.anyio


async def test_a_process_starts_and_reads_while_another_keeps_the_write_lock(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "PATIENCE", 0.1)
    async with connected(path := tmp_path / "isthmus.db") as database:
        await note(database, "name", "before")
    with closing(apsw.Connection(str(path))) as stuck:
        stuck.execute("BEGIN IMMEDIATE")
        async with connected(path) as database:
            assert await fact(database, "name") == "before"
            with pytest.raises(Unavailable, match="another process has kept it locked"):
                await note(database, "name", "during")
            assert "kept it locked" in await Readiness(database).problem()
            stuck.execute("ROLLBACK")
            await note(database, "name", "after")
            assert await fact(database, "name") == "after"


async def test_a_file_that_is_no_database_is_refused_and_left_alone(tmp_path):
    (path := tmp_path / "isthmus.db").write_text(text := "Somebody's notes. " * 100)
    with pytest.raises(Unavailable, match="not a SQLite database"):
        async with connected(path):
            pass
    assert path.read_text() == text


async def test_a_crowd_of_probes_costs_one_write(tmp_path, monkeypatch):
    monkeypatch.setattr(readiness, "FRESH", 3600)
    async with connected(tmp_path / "isthmus.db") as database:
        probes = Readiness(database)
        await database.execute(
            "CREATE TABLE writes (n); INSERT INTO facts VALUES ('probed_at', '');"
            " CREATE TRIGGER counted AFTER UPDATE ON facts BEGIN INSERT INTO writes VALUES (1); END"
        )
        for _ in range(3):
            assert await asyncio.gather(*(probes.problem() for _ in range(50))) == [None] * 50
        assert await database.rows("SELECT count(*) FROM writes") == [(1,)]


async def test_large_work_is_kept_off_the_event_loop_and_refused_if_it_would_fill_the_disk(tmp_path, monkeypatch):
    run, threads = sqlite._run, []

    def watched(*arguments):
        threads.append(threading.current_thread())
        return run(*arguments)

    async def store(number):
        async def work(transaction):
            transaction.put("INSERT INTO events VALUES ('t', $1, 0, 0, $2)", number, bytes(4 * LARGE))

        await database.write(work, size=4 * LARGE)

    async with connected(tmp_path / "isthmus.db") as database:
        monkeypatch.setattr(sqlite, "_run", watched)
        await store(1)
        assert len((await database.rows("SELECT body FROM events"))[0][0]) == 4 * LARGE
        assert len(threads) == 2 and threading.current_thread() not in threads

        monkeypatch.setattr(sqlite.shutil, "disk_usage", lambda _: SimpleNamespace(free=3 * LARGE))
        with pytest.raises(NoRoom):
            await store(2)
        assert await database.rows("SELECT seq FROM events") == [(1,)]
