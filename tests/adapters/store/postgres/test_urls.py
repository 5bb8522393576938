"""URLs as hosted PostgreSQL hands them out, against a server that takes only TLS."""

import os
import socket

import pytest

from isthmus.gateway.errors import Refusal, Unavailable
from isthmus.wiring.store import connected
from tests.support.certificates import self_signed
from tests.support.core import until
from tests.support.postgres import PostgresServer, shared_server, sql

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def server(certificate):
    with PostgresServer(certificate=certificate) as running:
        yield running


@pytest.fixture(autouse=True)
def trusted(monkeypatch, tmp_path, certificate):
    """The system trusts the server, and the user has no ~/.postgresql."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))


async def answer(url, query="SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"):
    async with connected(url) as database:
        return (await database.rows(query))[0][0]


async def refusal(url):
    before = len(os.listdir("/dev/fd"))
    with pytest.raises(Refusal) as refused:
        await answer(url)
    # Closing TLS takes a round trip, which the driver does not wait for.
    await until(lambda: len(os.listdir("/dev/fd")) <= before)
    return str(refused.value)


@pytest.mark.parametrize(
    "query",
    [
        "sslmode=verify-full",
        "sslmode=verify-full&sslrootcert=system",
        "sslrootcert=system&sslcert={certificate}",
        "sslmode=verify-ca&sslrootcert={certificate}",
        "sslmode=require&channel_binding=prefer&connect_timeout=10&gssencmode=disable",
        "sslmode=require&keepalives=1&keepalives_idle=30&tcp_user_timeout=9000&sslsni=1&target_session_attrs=read-write",
        "ssl=true&application_name=app&connect_timeout=0&",
        "sslaccept=strict&schema=public&connection_limit=5&pool_timeout=10&supa=base-pooler.x",
        "sslmode=require\n",
    ],
)
async def test_it_connects_over_tls(server, certificate, query):
    assert await answer(f"{server.url()}?{query.format(certificate=certificate)}") is True


async def test_settings_reach_the_server_and_a_user_may_have_an_at_sign(server):
    sql(server.url(), "CREATE ROLE \"ops@db\" SUPERUSER LOGIN PASSWORD 'p@ss'")
    sql(server.url(), 'CREATE SCHEMA "Own"')
    url = f"postgres://ops@db:p@ss@127.0.0.1:{server.port}/postgres?schema=Own&options=-c%20work_mem%3D7MB"
    assert await answer(url, "SELECT current_schema || current_setting('work_mem')") == "Own7MB"


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("sslmode=require&channel_binding=require", "channel_binding=require"),
        ("gssencmode=require", "gssencmode=require"),
        ("pgbouncer=true", "session mode"),
        ("requirepeer=hunter2", "requirepeer"),
        ("made_up=hunter2", '"made_up"'),
        ("work_mem=hunter2", '"work_mem"'),
        ("connect_timeout=hunter2", "connect_timeout"),
        ("sslmode=hunter2", "sslmode must be one of"),
        ("target_session_attrs=hunter2", "target_session_attrs"),
        ("sslmode=verify-full&sslrootcert=/hunter2.pem", "sslrootcert"),
        (f"sslmode=verify-full&sslrootcert={__file__}", "sslrootcert"),
        ("sslmode=verify-ca", "sslrootcert"),
        ("sslmode=disable&sslrootcert=system", "sslrootcert=system"),
        ("sslmode=disable", "sslmode"),
    ],
)
async def test_a_parameter_that_cannot_be_honoured_is_named(server, query, named):
    message = await refusal(f"{server.url()}?{query}")
    assert named in message and "hunter2" not in message and server.password not in message


async def test_the_certificate_is_really_checked(server, monkeypatch, tmp_path):
    elsewhere = server.url().replace("127.0.0.1", "localhost")
    assert "certificate is for another host" in await refusal(f"{elsewhere}?sslrootcert=system")
    monkeypatch.setenv("SSL_CERT_FILE", str(self_signed(tmp_path)))
    assert "sslrootcert" in await refusal(f"{server.url()}?sslmode=verify-full")
    monkeypatch.setenv("PGSSLROOTCERT", "system")
    assert "certificate is not trusted" in await refusal(server.url())


async def test_a_server_without_tls_is_not_settled_for():
    assert "does not offer TLS" in await refusal(f"{shared_server().url()}?sslmode=verify-full")


async def test_connect_timeout_takes_the_place_of_ours(monkeypatch):
    monkeypatch.setattr("isthmus.adapters.store.postgres.connections.CONNECTING", 3600)
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(Unavailable, match="does not answer"):
        await answer(f"postgresql://isthmus@127.0.0.1:{mute.getsockname()[1]}/x?connect_timeout=1")
