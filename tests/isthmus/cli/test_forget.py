"""`isthmus forget`, judged by the bytes that are left."""

import asyncio
import json
import subprocess
from contextlib import asynccontextmanager, closing
from pathlib import Path

import apsw
import asyncpg
import pytest

from isthmus.adapters.store.erasure import postgres_files, sqlite_files
from isthmus.adapters.store.erasure.tables import ERASED, KEPT
from isthmus.adapters.store.notes import NoteRows
from isthmus.adapters.store.schema import tables
from isthmus.adapters.store.sealed import SealedRows
from isthmus.adapters.store.webhooks import WebhookRows
from isthmus.gateway.errors import Unavailable, UnknownAgent
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.kinds.model.memory import Note
from isthmus.gateway.storage.tasks import Query
from isthmus.gateway.storage.webhooks import Webhook
from isthmus.gateway.tasks.parts import Data, File
from isthmus.wiring.erasure import erasure_of
from tests.support.accounts import connect_at, link_in
from tests.support.core import ADMIN, ALICE, core
from tests.support.homes import Server, eventually, isthmus, python_card, write_home
from tests.support.postgres import shared_server, sql
from tests.support.protected_remote import ProtectedRemote
from tests.support.release.stored import RELEASES, opened
from tests.support.replicas import Client, answer, reason, rows, state, together

pytestmark = pytest.mark.anyio

BOB = Caller("bob")
CARDS = {name: python_card(name, price_per_call_usd=0.01) for name in ("echo", "asker", "waiter")}
CARDS |= {"boss": python_card("delegator", tools=["echo"], options={"to": "echo"}), "gated": python_card("echo")}
CARDS |= {"payer": python_card("payer")}
POLICIES = {"gate": {"match": {"agents": ["gated"]}, "approval": {"when": "always"}}}


def stored_bytes(home, url):
    """All that is in the state folder, and in PostgreSQL's files of the home's tables and indexes, and in a dump."""
    # In another process: closing a file here would drop this one's SQLite locks on it.
    found = [subprocess.run(["cat", *(home / ".isthmus").iterdir()], check=True, capture_output=True).stdout]
    if url:
        sql(url, "CHECKPOINT")
        ours = "SELECT pg_relation_filepath(oid) FROM pg_class WHERE oid >= 16384 AND relfilenode > 0"
        found += [sql(url, "SELECT pg_read_binary_file($1)", path)[0][0] for (path,) in sql(url, ours)]
        dump = [shared_server().programs / "pg_dump", url]
        found.append(subprocess.run(dump, check=True, capture_output=True).stdout)
    return b"".join(found).lower()


def has(stored, word):
    return word.encode() in stored or word.encode().hex().encode() in stored


async def live_in(gateway, who, word):
    """Leaves `word` in every place that a caller's words can get to."""
    database = gateway.parts.database
    parts = (f"{word} 北京{word} " * 2000, Data({word: word}), File(f"{word}.txt", word.encode()))
    done = await gateway.run("boss", *parts, caller=who, alias=f"{word}-1", context_id=word, deduplicate=True)
    await gateway.reply(await gateway.run("asker", caller=who), word, caller=who)
    await gateway.decide(await gateway.run("gated", word, caller=who), False, note=f"No {word}.")
    await gateway.run("payer", word, caller=who)
    waiting = await gateway.run("asker", word, caller=who)
    with pytest.raises(UnknownAgent):
        await gateway.run(word, caller=who)
    await gateway.tasks.hold(done.task, word)
    await NoteRows(database).put(who.name, "card", Note(word, word, False))
    await SealedRows(database).put(who.name, "subject/", word.encode(), None, None)
    await WebhookRows(database).put(Webhook(done.task.id, word, word, b"", done.task.seq, 0))
    await database.execute("INSERT INTO inbox VALUES ($1, 'unread', $2)", done.task.id, word.encode())
    await database.execute(
        "INSERT INTO model_calls VALUES ($1, $2, $3, $3, $4, NULL, 0)", word, done.task.id, b"", 2**60
    )
    await database.execute("INSERT INTO serial_queue (card, task_id, active_at) VALUES ($1, $2, 0)", word, done.task.id)
    assert len(await search(gateway, word)) == 5
    return waiting


async def search(gateway, words):
    return (await gateway.gateway.oversight.runs(ADMIN, Query(search=words)))[0]


async def everything_of(gateway, who):
    tasks, _ = await gateway.tasks.list(who, Query())
    views = await gateway.gateway.services.store.views(tasks)
    notes = await NoteRows(gateway.parts.database).all(who.name, "card")
    return [(view.task, view.history, view.artifacts) for view in views], notes


async def command(home, *arguments):
    return await asyncio.to_thread(isthmus, home, *arguments)


def test_it_has_been_told_about_every_table():
    assert tables() - ERASED - set(KEPT) == set(), "say in erasure/tables.py what becomes of a forgotten caller's rows"
    assert ERASED.isdisjoint(KEPT)


async def test_no_byte_of_the_callers_words_is_left_and_all_else_is(tmp_path, store):
    async with core(tmp_path, CARDS, POLICIES) as gateway:
        waiting = await live_in(gateway, BOB, "okapi")
        await live_in(gateway, ALICE, "qzebra")
        bobs, spend = await everything_of(gateway, BOB), await gateway.gateway.oversight.spend(ADMIN)

        preview = await command(tmp_path, "forget", "alice")
        for told in ("5 runs", "1 unfinished", "1 child task", "1 note", "3 audit records", "backups", "--head"):
            assert told in preview.stdout, preview.stderr
        assert "Nothing was erased. Add --yes" in preview.stdout
        assert ("PostgreSQL's own write-ahead log" in preview.stdout) == bool(store)
        assert len(await search(gateway, "qzebra")) == 5 and has(stored_bytes(tmp_path, store), "zebra")

        done = await command(tmp_path, "forget", "alice", "--yes")
        assert (done.returncode, "backups" in done.stdout, "head" in done.stdout) == (0, True, True), done.stderr
        left = stored_bytes(tmp_path, store)
        assert (has(left, "zebra"), has(left, "okapi")) == (False, True)
        assert await everything_of(gateway, ALICE) == ([], [])
        assert (await search(gateway, "qzebra"), len(await search(gateway, "okapi"))) == ([], 5)
        assert (await everything_of(gateway, BOB), await gateway.gateway.oversight.spend(ADMIN)) == (bobs, spend)
        assert (await gateway.reply(waiting, "Bob", caller=BOB)).text == "Hello, Bob."
        assert (await gateway.run("echo", "Again", alias="qzebra-1")).text == "Again"

    assert isthmus(tmp_path, "audit", "verify").returncode == 0
    records = [json.loads(line)["record"] for line in isthmus(tmp_path, "audit", "export").stdout.splitlines()]
    [forgotten] = [record for record in records if record["kind"] == "forgotten"]
    assert (forgotten["caller"], forgotten["detail"]["by"], forgotten["detail"]["runs"]) == ("alice", "local", 5)
    assert [each["detail"]["note"] for each in records if each["kind"] == "decided"] == ["No okapi.", "[erased]"]


def test_a_run_that_a_replica_works_on_is_stopped_and_its_watcher_told(tmp_path, store):
    home, gate = write_home(tmp_path / "home", CARDS), tmp_path / "qzebra"
    with together(Server(home), Server(home)) as (one, other):
        alice, bob = Client(one.url, one.headers()), Client(other.url, other.headers("bob"))
        working = alice.send("waiter", gate)
        with alice.at(other).following("waiter", working) as events:
            next(events)
            done = isthmus(home, "forget", "alice", "--yes")
            assert (done.returncode, state(list(events)[-1])) == (0, "canceled"), done.stderr
        assert Path(f"{gate}.canceled").exists()
        for server in (one, other):
            assert alice.at(server).post("waiter", "tasks/get", {"id": working["id"]}).json()["error"]["code"] == -32001
            assert answer(bob.at(server).send("echo", "Still here", wait=True)) == "Still here"
            assert "Traceback" not in server.log
        assert not has(stored_bytes(home, store), "zebra")


def test_an_account_at_a_remote_is_revoked_and_no_gateway_goes_on_using_it(tmp_path):
    read = json.dumps({"tool": "read"})
    with ProtectedRemote() as remote, Server(write_home(tmp_path, {"notes": remote.card()})) as server:
        alice = Client(server.url, server.headers())
        waiting = alice.send("notes", read, wait=True)
        connect_at(server, "alice", link_in(reason(waiting)), remote, "ann")
        assert "Notes of ann" in answer(eventually(lambda: ended(alice.get("notes", waiting))))
        assert remote.provider.access
        assert isthmus(tmp_path, "forget", "alice", "--yes").returncode == 0
        assert not remote.provider.access
        assert state(alice.send("notes", read, wait=True)) == "auth-required"


def ended(task):
    return task if state(task) in ("completed", "failed") else None


@pytest.mark.parametrize("release", RELEASES)
def test_a_caller_is_erased_from_a_home_that_a_release_wrote(tmp_path, release, store):
    with opened(release, tmp_path, store) as home:
        stored = home.contents["tasks"]["claude-question"]
        before = rows(home.path, store, "SELECT id, caller FROM tasks")
        context = stored["shown"]["contextId"]
        assert has(stored_bytes(home.path, store), context)
        home.command("forget", stored["caller"], "--yes")
        assert not has(stored_bytes(home.path, store), context)
        others = {row for row in before if row[1] != stored["caller"]}
        assert set(rows(home.path, store, "SELECT id, caller FROM tasks")) == others
        assert home.report("audit", "verify")["ok"]


async def test_the_file_that_a_home_has_moved_from_is_erased_too(tmp_path, postgres_url, monkeypatch):
    async with core(tmp_path, CARDS, POLICIES) as gateway:
        await live_in(gateway, ALICE, "qzebra")
    assert isthmus(tmp_path, "copy", "--to", postgres_url).returncode == 0
    monkeypatch.setenv("ISTHMUS_DATABASE", postgres_url)
    (tmp_path / ".isthmus" / "old.bak").touch()
    done = isthmus(tmp_path, "forget", "alice", "--yes")
    assert (done.returncode, "old.bak" in done.stdout, postgres_url in done.stdout) == (0, True, False), done.stderr
    assert not has(stored_bytes(tmp_path, postgres_url), "zebra")


async def test_an_unknown_name_erases_nothing(tmp_path):
    async with core(tmp_path, CARDS) as gateway:
        await gateway.run("echo")
        await SealedRows(gateway.parts.database).put("", "registration/", b"the gateway's own", None, None)
    for name in ("Alice", "", "%", "\udcff"):
        refused = isthmus(tmp_path, "forget", name, "--yes")
        assert (refused.returncode, "There is no caller named" in refused.stderr) == (2, True), refused.stderr
    assert rows(tmp_path, None, "SELECT 1 FROM tasks UNION ALL SELECT 1 FROM sealed") == [(1,), (1,)]


async def test_a_reader_that_holds_the_old_rows_makes_it_say_so_and_a_second_try_finishes(tmp_path, store, monkeypatch):
    monkeypatch.setattr(sqlite_files, "PATIENCE", 0.2)
    monkeypatch.setattr(postgres_files, "PATIENCE", 1)

    async def forget():
        async with erasure_of(gateway.parts, "alice") as erasure:
            await erasure.perform()

    async with core(tmp_path, CARDS) as gateway:
        await gateway.run("echo", "qzebra")
        async with reading(tmp_path, store):
            with pytest.raises(Unavailable, match=r"backup\. The erasure is not complete"):
                await forget()
        monkeypatch.setattr(sqlite_files, "PATIENCE", 10)
        await forget()
    assert not has(stored_bytes(tmp_path, store), "zebra")


@asynccontextmanager
async def reading(home, url):
    if url:
        connection = await asyncpg.connect(url)
        await connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 FROM facts")
        yield
        await connection.close()
    else:
        with closing(apsw.Connection(str(home / ".isthmus" / "isthmus.db"))) as connection:
            connection.execute("BEGIN; SELECT * FROM tasks").fetchall()
            yield
