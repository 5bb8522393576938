"""Several servers on one database: a small A2A client, a look at the rows, and nginx with the shipped configuration."""

import json
import socket
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import apsw
import httpx2

from tests.support.homes import eventually
from tests.support.outside import program
from tests.support.postgres import free_port, sql

NGINX_SITE = Path(__file__).parents[2] / "deploy" / "nginx.conf"


class Client:
    """A2A 0.3, on a new connection each time."""

    _http = httpx2.Client(timeout=60, trust_env=False, limits=httpx2.Limits(max_keepalive_connections=0))

    def __init__(self, url, headers):
        self.url, self.headers = url, headers

    def at(self, server):
        return Client(server.url, self.headers)

    def visit(self, path):
        return self._http.get(self.url + path, headers=self.headers)

    def post(self, agent, method, params):
        return self._http.post(f"{self.url}/a2a/{agent}/", headers=self.headers, json=_call(method, params))

    def offer(self, agent, text="Hello", *, wait=False, task=None):
        """The raw response to a send."""
        return self.post(agent, "message/send", {**_sending(text, task), "configuration": {"blocking": wait}})

    def send(self, agent, text="Hello", **options):
        return _result(self.offer(agent, text, **options))

    def get(self, agent, task):
        return _result(self.post(agent, "tasks/get", {"id": task["id"]}))

    def cancel(self, agent, task):
        return _result(self.post(agent, "tasks/cancel", {"id": task["id"]}))

    def settled(self, agent, task, seconds=90):
        """The task once it has ended or paused."""
        return eventually(lambda: state(now := self.get(agent, task)) != "working" and now, seconds)

    @contextmanager
    def following(self, agent, task):
        call = _call("tasks/resubscribe", {"id": task["id"]})
        with self._http.stream("POST", f"{self.url}/a2a/{agent}/", headers=self.headers, json=call) as response:
            yield (json.loads(line[5:])["result"] for line in response.iter_lines() if line.startswith("data:"))


def _call(method, params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def _sending(text, task):
    message = {"role": "user", "messageId": str(uuid.uuid4()), "parts": [{"kind": "text", "text": str(text)}]}
    return {"message": message | ({"taskId": task["id"]} if task else {})}


def _result(response):
    assert response.status_code == 200 and "result" in response.json(), response.text
    return response.json()["result"]


def state(task):
    return task["status"]["state"]


def answer(task):
    assert state(task) == "completed", task["status"]
    return task["artifacts"][0]["parts"][0]["text"]


def reason(task):
    return task["status"]["message"]["parts"][0]["text"]


def rows(home, url, query):
    """Reads the PostgreSQL database at `url`, or without one the home's SQLite file."""
    if url:
        return sql(url, query)
    with closing(apsw.Connection(str(home / ".isthmus" / "isthmus.db"))) as connection:
        connection.set_busy_timeout(30_000)
        return connection.execute(query).fetchall()


@contextmanager
def together(*servers):
    """Starts servers at the same moment, and stops them."""
    with ThreadPoolExecutor(len(servers)) as threads:
        starts = [threads.submit(server.start) for server in servers]
        try:
            yield [start.result() for start in starts]
        finally:
            started = [start.result() for start in starts if not start.exception()]
            list(threads.map(lambda server: server.stop(), started))


@contextmanager
def nginx(folder, one, two):
    """Yields its URL. Only the addresses differ from the shipped file's."""
    port, site = free_port(), NGINX_SITE.read_text()
    for shipped, here in (("one:8700", one.port), ("two:8700", two.port), ("8700;", f"{port};")):
        assert site.count(f" {shipped}") == 1
        site = site.replace(f" {shipped}", f" 127.0.0.1:{here}")
    paths = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    folder.mkdir()
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid pid; error_log stderr; events {}\n"
        f"http {{ {paths} log_format replica $upstream_addr; access_log replicas replica;\n{site}}}\n"
    )
    process = subprocess.Popen([program("nginx"), "-p", f"{folder}/", "-c", "nginx.conf", "-e", "stderr"])

    def listening():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        eventually(listening)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait()
