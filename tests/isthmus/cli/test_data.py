"""Homes of every format: opened, backed up, and copied to PostgreSQL."""

import asyncio
import os
import shutil
import subprocess
from contextlib import closing

import apsw
import pytest

from isthmus.adapters.store.audit import AuditRows
from isthmus.adapters.store.schema import VERSION, tables
from isthmus.gateway.storage.tasks import Query
from isthmus.wiring.store import connected
from tests.support.core import ALICE, core
from tests.support.homes import isthmus, python_card, write_home
from tests.support.postgres import shared_server, sql
from tests.support.replicas import rows
from tests.support.stored_home import restore

pytestmark = pytest.mark.anyio

FORMATS = range(1, VERSION + 1)


async def carries_on(home, contents):
    async with core(home) as gateway:
        assert (await gateway.gateway.tokens.verify(contents["token"])).caller == ALICE
        finished = await gateway.tasks.get(ALICE, "mine", "echo")
        assert (finished.task.id, finished.text) == (contents["finished"], "Keep this.")
        found, _ = await gateway.gateway.oversight.runs(ALICE, Query(search="keep"))
        assert found == [finished.task]
        done = await gateway.reply(await gateway.tasks.get(ALICE, contents["paused"]), "Ada")
        assert (done.text, done.task.metadata["usage"]["cost_usd"]) == ("asker said: Hello, Ada.", 0.02)
        assert sum(each.cost for each in await gateway.gateway.oversight.spend(ALICE)) == 30_000_000
        trail = AuditRows(gateway.parts.database)
        await trail.seal()
        await trail.verify()


@pytest.mark.parametrize("version", FORMATS)
async def test_a_stored_home_carries_on_and_gets_today_s_tables(tmp_path, version):
    await carries_on(home := tmp_path / "old", restore(version, home))
    async with core(new := tmp_path / "new"):
        pass
    shape = (
        "SELECT s.name, c.name, c.type FROM sqlite_schema s, pragma_table_info(s.name) c"
        " UNION SELECT s.name, c.name, c.seqno FROM sqlite_schema s, pragma_index_info(s.name) c"
    )
    assert rows(home, None, shape) == rows(new, None, shape), "a change to the tables needs a new migration"


@pytest.mark.parametrize("version", FORMATS)
async def test_a_copy_has_every_row_and_carries_on_in_postgres(tmp_path, version, postgres_url, monkeypatch):
    contents = restore(version, home := tmp_path / "home")
    copied = isthmus(home, "copy", "--to", postgres_url)
    assert (copied.returncode, "Copied 3 tasks" in copied.stdout) == (0, True), copied.stderr
    assert postgres_url not in copied.stdout and "set `database` in isthmus.yaml" in copied.stdout
    for name in tables():
        assert set(sql(postgres_url, f"SELECT * FROM {name}")) == set(rows(home, None, f"SELECT * FROM {name}"))

    again = isthmus(home, "copy", "--to", postgres_url)
    assert (again.returncode, "is not empty" in again.stderr) == (2, True)
    shutil.rmtree(home / ".isthmus")
    monkeypatch.setenv("ISTHMUS_DATABASE", postgres_url)
    await carries_on(home, contents)


async def test_a_dump_of_postgres_restores(tmp_path, postgres_url, monkeypatch):
    contents, server, dump = restore(VERSION, home := tmp_path / "home"), shared_server(), tmp_path / "isthmus.dump"
    assert isthmus(home, "copy", "--to", postgres_url).returncode == 0
    subprocess.run([server.programs / "pg_dump", "--format=custom", "--file", dump, postgres_url], check=True)
    subprocess.run([server.programs / "pg_restore", "--dbname", restored := server.create(), dump], check=True)
    monkeypatch.setenv("ISTHMUS_DATABASE", restored)
    await carries_on(home, contents)


async def test_a_home_that_is_in_use_is_not_copied(tmp_path, postgres_url):
    restore(VERSION, home := tmp_path / "home")
    async with connected(home / ".isthmus" / "isthmus.db"):
        refused = isthmus(home, "copy", "--to", postgres_url)
    assert (refused.returncode, "Stop `isthmus serve`" in refused.stderr) == (2, True)
    assert sql(postgres_url, "SELECT count(*) FROM tasks") == [(0,)]


def test_a_copy_needs_a_url(tmp_path):
    refused = isthmus(write_home(tmp_path), "copy", "--to", "other.db")
    assert (refused.returncode, "--to must be a URL" in refused.stderr) == (2, True)


async def test_a_backup_made_amid_writes_is_whole_and_restores(tmp_path):
    contents, file = restore(VERSION, home := tmp_path / "home"), tmp_path / "it's a backup"
    async with core(home, {"free": python_card("echo")}) as gateway:
        await gateway.run("free")
        backup = asyncio.create_task(asyncio.to_thread(isthmus, home, "backup", file))
        while not backup.done():
            await gateway.run("free")
    assert (backup.result().returncode, "secret.key" in backup.result().stdout) == (0, True)
    assert os.name == "nt" or file.stat().st_mode & 0o077 == 0

    shutil.rmtree(home / ".isthmus")
    (home / ".isthmus").mkdir()
    file.rename(home / ".isthmus" / "isthmus.db")
    assert rows(home, None, "PRAGMA integrity_check") == [("ok",)]
    logged = "SELECT id, seq FROM tasks ORDER BY 1", "SELECT task_id, count(*) FROM events GROUP BY 1 ORDER BY 1"
    assert len(tasks := rows(home, None, logged[0])) > 3 and tasks == rows(home, None, logged[1])
    await carries_on(home, contents)


def test_a_backup_that_cannot_be_made_says_why_and_harms_nothing(tmp_path):
    restore(VERSION, home := tmp_path / "home")
    (taken := tmp_path / "taken").write_text("Mine.")
    (broken := write_home(tmp_path / "broken") / ".isthmus").mkdir()
    (broken / "isthmus.db").write_text("Not a database. " * 100)
    for where, file, env, cause in [
        (home, taken, {}, "File exists"),
        (home, tmp_path / "no" / "folder", {}, "No such file"),
        (home, tmp_path / "new", {"ISTHMUS_DATABASE": "postgresql://127.0.0.1:1/x"}, "pg_dump"),
        (write_home(tmp_path / "unused"), tmp_path / "new", {}, "There is no database"),
        (broken.parent, tmp_path / "new", {}, "No backup was made"),
    ]:
        refused = isthmus(where, "backup", file, env=env)
        assert refused.returncode and cause in refused.stderr and "Traceback" not in refused.stderr
    assert (taken.read_text(), (tmp_path / "new").exists()) == ("Mine.", False)


def test_a_database_from_a_newer_release_stops_the_server_with_the_reason(tmp_path):
    restore(VERSION, home := tmp_path / "home")
    with closing(apsw.Connection(str(home / ".isthmus" / "isthmus.db"))) as connection:
        connection.execute("INSERT INTO migrations VALUES (?)", (VERSION + 1,))
    refused = isthmus(home, "serve", "--port", 0)
    assert (refused.returncode, "Upgrade Isthmus" in refused.stderr, refused.stdout) == (2, True, "")
