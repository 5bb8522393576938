"""What only PostgreSQL can do to the gateway."""

import asyncio
import socket
import sys
import threading
import zlib

import asyncpg
import pytest

from isthmus.adapters.store.database import LARGE
from isthmus.adapters.store.facts import fact, note
from isthmus.adapters.store.postgres import connections
from isthmus.adapters.store.postgres.locks import LOCK_SPACE, LOCKS
from isthmus.adapters.store.readiness import Readiness
from isthmus.gateway.errors import Invalid, Refusal, Unavailable
from isthmus.wiring.store import connected
from tests.support.core import until
from tests.support.postgres import free_port, shared_server, sql

pytestmark = pytest.mark.anyio

CUT = "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE application_name = 'isthmus'"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://isthmus:hunter2@127.0.0.1:{port}/postgres", "refused the user name or password"),
        ("postgresql://isthmus:{password}@127.0.0.1:{port}/hunter2", "no database of that name"),
        ("postgresql://isthmus:hunter2@127.0.0.1:{closed}/postgres", "cannot be reached"),
        ("postgresql://127.0.0.1:hunter2/x@127.0.0.1:{port}/postgres", "malformed"),
        ("postgresql://isthmus:hunter2@127.0.0.1:{port}/postgres?sslmode=hunter2", "malformed"),
        ("mysql://isthmus:hunter2@127.0.0.1:{port}/postgres", "must start with postgresql://"),
    ],
)
async def test_a_bad_url_is_explained_and_never_quoted(url, cause, caplog):
    caplog.set_level("DEBUG", "isthmus.adapters")
    server = shared_server()
    with pytest.raises(Refusal, match=cause) as refusal:
        async with connected(url.format(port=server.port, password=server.password, closed=free_port())):
            pass
    assert "hunter2" not in f"{refusal.value} {refusal.value.__cause__} {caplog.text}"


async def test_a_missing_driver_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "asyncpg", None)
    monkeypatch.delitem(sys.modules, "isthmus.adapters.store.postgres.engine", raising=False)
    with pytest.raises(Invalid, match="the extra `postgres`"):
        async with connected(f"postgresql://127.0.0.1:{free_port()}/x"):
            pass


async def test_a_server_that_never_answers_is_given_up_on(monkeypatch):
    monkeypatch.setattr(connections, "CONNECTING", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(Unavailable, match="does not answer"):
        async with connected(f"postgresql://isthmus@127.0.0.1:{mute.getsockname()[1]}/x?sslmode=disable"):
            pass


async def test_connections_that_died_while_idle_are_replaced_unnoticed(postgres_url):
    heard = []
    async with connected(postgres_url) as one, connected(postgres_url) as other:
        one.on_change(lambda: heard.append(True))
        for value in "abc":
            listening = "SELECT 1 FROM pg_stat_activity WHERE query ~ '^(LISTEN|NOTIFY)' AND state = 'idle'"
            await until(lambda: len(sql(postgres_url, listening)) == 2)  # noqa: B023
            await asyncio.gather(note(one, "name", value), fact(one, "name"))
            heard.clear()
            await note(other, "other", value)
            await until(lambda: heard)
            assert await fact(other, "name") == value
            sql(postgres_url, CUT)


async def test_a_frozen_process_loses_its_locks(postgres_url):
    frozen, thawed = threading.Event(), threading.Event()

    async def freeze(transaction):
        [(found,)] = await transaction.rows("SELECT count(*) FROM facts")
        frozen.set()
        assert thawed.wait(60)
        transaction.put("INSERT INTO facts VALUES ('frozen', $1)", f"saw {found}")

    async def elsewhere():
        async with connected(postgres_url) as database:
            await database.write(freeze, "facts/name")

    async with connected(postgres_url) as database:
        other = asyncio.create_task(asyncio.to_thread(asyncio.run, elsewhere()))
        await until(frozen.is_set)
        try:
            await note(database, "name", "written meanwhile")
        finally:
            thawed.set()
            await other
        assert await fact(database, "frozen") == "saw 1"


async def test_a_process_that_goes_silent_in_mid_statement_loses_its_locks_and_no_other_does(postgres_url):
    sessions = [await asyncpg.connect(postgres_url) for _ in range(2)]
    try:
        async with connected(postgres_url) as database:
            key = zlib.crc32(b"facts/name") % LOCKS
            for session, space in zip(sessions, (LOCK_SPACE, 1), strict=True):
                await session.execute(f"BEGIN; SELECT pg_advisory_xact_lock({space}, {key})")
                await session.prepare("SELECT 1")
            await note(database, "name", "written meanwhile")
            assert await fact(database, "name") == "written meanwhile"
        await until(sessions[0].is_closed)
        assert await sessions[1].fetchval("SELECT 1") == 1
    finally:
        for session in sessions:
            session.terminate()


async def test_a_read_only_database_is_not_ready_until_it_is_promoted(postgres_url):
    admin, name = shared_server().url(), postgres_url.rpartition("/")[2]
    async with connected(postgres_url):
        sql(admin, f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    async with connected(postgres_url) as database:
        assert "read-only" in await Readiness(database).problem()
        sql(admin, f"ALTER DATABASE {name} RESET default_transaction_read_only")
        await note(database, "name", "value")
        assert await fact(database, "name") == "value"


async def test_writes_made_together_share_a_transaction(postgres_url):
    async with connected(postgres_url) as database:
        await asyncio.gather(*(note(database, str(number), "x") for number in range(100)))
        assert await database.rows("SELECT count(*), count(DISTINCT xmin::text) FROM facts") == [(100, 1)]


async def test_a_large_write_that_is_under_way_holds_up_no_other(postgres_url):
    async with connected(postgres_url) as database:
        began, other_stored = asyncio.Event(), asyncio.Event()

        async def large(transaction):
            began.set()
            await other_stored.wait()
            transaction.put("INSERT INTO facts VALUES ('large', 'x')")

        writing = asyncio.create_task(database.write(large, "large", size=LARGE + 1))
        await began.wait()
        await note(database, "small", "x")
        assert await fact(database, "large") is None
        other_stored.set()
        await writing
        assert await fact(database, "large") == "x"
