"""A private PostgreSQL server on loopback, and fixtures that run a test on both stores.

`store` gives the test an empty database of each kind in turn, through ISTHMUS_DATABASE, so `core(...)`, `Server(...)`
and `isthmus(...)` all use it. `database` is that database opened, with its tables. `postgres_url` is PostgreSQL alone.
"""

import asyncio
import atexit
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import pytest

from isthmus.wiring.store import connected
from tests.support.homes import eventually
from tests.support.outside import lacking


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _programs():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    return Path(found[0] or lacking("PostgreSQL")).resolve().parent


def sql(url, statement, *arguments):
    """Runs one statement on a connection of its own, also from inside a running event loop."""
    import asyncpg

    async def run():
        connection = await asyncpg.connect(url, timeout=30)
        try:
            return [tuple(row) for row in await connection.fetch(statement, *arguments)]
        finally:
            await connection.close()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, run()).result()


class PostgresServer:
    def __init__(self, *, durable=False, certificate=None):
        """Unless it is `durable`, it skips its flushes to disk, which only a power cut could tell.

        With a `certificate`, which is a file that has its key too, it takes only TLS.
        """
        self.programs = _programs()
        self.password = secrets.token_hex(12)
        self.process = None
        self._durable = durable
        self._folder = Path(tempfile.mkdtemp(prefix="isthmus-postgres-"))
        self._as = {"cwd": self._folder}
        if os.name == "posix" and os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            import pwd

            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        (self._folder / "password").write_text(self.password)
        (self._folder / "password").chmod(0o644)
        options = ["-D", "data", "-U", "isthmus", "-A", "password", "--pwfile=password", "-E", "UTF8", "--no-locale"]
        made = subprocess.run([self.programs / "initdb", *options, "--no-sync"], capture_output=True, **self._as)
        assert made.returncode == 0, made.stderr
        if certificate:
            self._require_tls(certificate)
        self.port = free_port()  # Chosen last, to leave others the least time to take it.

    def _require_tls(self, certificate):
        data = self._folder / "data"
        for name in ("server.crt", "server.key"):
            shutil.copyfile(certificate, data / name)
            (data / name).chmod(0o600)
            os.chown(data / name, data.stat().st_uid, -1)
        (data / "postgresql.auto.conf").write_text("ssl = on\n")
        (data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")

    def url(self, name="postgres"):
        return f"postgresql://isthmus:{self.password}@127.0.0.1:{self.port}/{name}"

    def start(self):
        settings = ["listen_addresses=127.0.0.1", f"port={self.port}", "unix_socket_directories="]
        settings += [] if self._durable else ["fsync=off", "full_page_writes=off"]
        command = [self.programs / "postgres", "-D", "data", *(f"--{setting}" for setting in settings)]
        with (self._folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self._as)

        def ready():
            assert self.process.poll() is None, self.log
            probe = [self.programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port), "-d", "postgres"]
            return subprocess.run([*probe, "-U", "isthmus"]).returncode == 0

        eventually(ready, 90)
        return self

    @property
    def log(self):
        return (self._folder / "log").read_text()

    def stop(self, *, crash=False):
        """It can be started again. After a `crash` it must recover from its write-ahead log."""
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self.process.wait(60)

    def create(self):
        """The URL of a new, empty database."""
        name = f"test_{secrets.token_hex(6)}"
        sql(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def drop(self, url):
        sql(self.url(), f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def remove(self):
        self.stop(crash=True)
        shutil.rmtree(self._folder)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.remove()


@cache
def shared_server():
    """One for the whole test process. A test that stops its server must make its own."""
    server = PostgresServer()
    atexit.register(server.remove)
    return server.start()


@pytest.fixture
def postgres_url():
    url = shared_server().create()
    yield url
    shared_server().drop(url)


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, monkeypatch):
    """The URL of the test's database, or None for SQLite."""
    if request.param == "sqlite":
        return None
    monkeypatch.setenv("ISTHMUS_DATABASE", url := request.getfixturevalue("postgres_url"))
    return url


@pytest.fixture
async def database(store, tmp_path):
    async with connected(store or tmp_path / "isthmus.db") as opened:
        yield opened
