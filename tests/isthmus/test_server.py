"""`isthmus serve`: its banner, its health routes, its workers, and a full disk."""

import json
import os
import re
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import psutil
import pytest

from isthmus.wiring.files import load_home
from isthmus.wiring.web import App
from tests.support import crash_agents
from tests.support.crash_agents import notes
from tests.support.homes import Server, claude_card, eventually, isthmus, python_card, write_home
from tests.support.model_server import Say
from tests.support.outside import program
from tests.support.replicas import Client, answer, rows

CARDS = {"echo": python_card("echo"), "stepper": python_card("stepper", file=crash_agents.__file__)}


def test_the_banner_s_curl_line_works_as_pasted_on_the_first_start_and_the_next(tmp_path):
    home = tmp_path / "it's a $home"
    assert isthmus(tmp_path, "init", home).returncode == 0
    program("curl")
    for first in (True, False):
        with Server(home) as server:
            assert ("shown only once" in server.log, "isth_" in server.log) == (first, first)
            assert ("token create me --admin" in server.log) != first
            line = eventually(lambda: re.search(r"^  (curl .*)\n", server.log, re.MULTILINE))[1]
            pasted = subprocess.run(
                ["sh", "-c", line], capture_output=True, text=True, env={**os.environ, "no_proxy": "*"}
            )
            assert json.loads(pasted.stdout)["status"] == "completed", pasted
        if first:
            assert isthmus(home, "token", "revoke", "admin").returncode == 0


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused = isthmus(write_home(tmp_path, CARDS), "serve", "--port", port)
    assert (refused.returncode, f"Cannot listen on 127.0.0.1:{port}" in refused.stderr) == (2, True)


@pytest.mark.anyio
async def test_a_server_that_is_shutting_down_is_alive_but_not_ready(tmp_path):
    app = App(load_home(write_home(tmp_path, CARDS)))
    async with app.running() as parts, httpx2.AsyncClient(transport=httpx2.ASGITransport(app)) as http:
        assert (await http.get("http://127.0.0.1/readyz")).status_code == 200
        await parts.gateway.wind_down()
        assert (await http.get("http://127.0.0.1/healthz")).status_code == 200
        refused = await http.get("http://127.0.0.1/readyz")
        assert (refused.status_code, "shutting down" in refused.text) == (503, True)


def workers_of(server):
    children = psutil.Process(server.process.pid).children()
    return [child for child in children if running(child) and "--multiprocessing-fork" in child.cmdline()]


def running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_workers_announce_themselves_once_are_replaced_and_stop_together(store, tmp_path):
    home, path = write_home(tmp_path / "home", CARDS, settings={"lease_seconds": 1}), tmp_path / "work"
    with Server(home, "--workers", 2) as server:
        admin = eventually(lambda: re.search(r"^  (isth_\S+)\n", server.log, re.MULTILINE))[1]
        client = Client(server.url, {"Authorization": f"Bearer {admin}"})
        eventually(lambda: len(workers_of(server)) == 2)
        task = client.send("stepper", path)
        [owner] = eventually(lambda: notes(path, "second"))
        [victim] = [worker for worker in workers_of(server) if worker.pid == owner]
        assert victim.environ()["ISTHMUS_WORKERS"] == "2"
        metrics = victim.environ()["PROMETHEUS_MULTIPROC_DIR"]
        victim.kill()
        path.touch()
        first, second = answer(client.settled("stepper", task)).split()
        assert int(first) == owner != int(second)
        assert 'isthmus_tasks_started_total{agent="stepper"} 1.0' in client.visit("/metrics").text
        workers = eventually(lambda: len(found := workers_of(server)) == 2 and found)
        assert server.stop() == 0
    assert not any(map(running, workers)) and not os.path.exists(metrics)
    assert [server.log.count(text) for text in ("is serving", "shown only once", "Traceback")] == [1, 1, 0]
    assert f"Worker {owner} ended with code -9" in server.log


def test_workers_do_not_outlive_a_killed_supervisor(tmp_path):
    with Server(write_home(tmp_path, CARDS), "--workers", 2, env={"TMPDIR": str(tmp_path)}) as server:
        workers = eventually(lambda: len(found := workers_of(server)) == 2 and found)
        server.kill()
        eventually(lambda: not any(map(running, workers)), 90)


def test_workers_that_cannot_start_say_why_once(tmp_path):
    refused = isthmus(write_home(tmp_path, CARDS), "serve", "--port", 0, "--workers", 3, env={"ISTHMUS_DATABASE": "x"})
    assert (refused.returncode, refused.stderr.count("must start with postgresql://")) == (2, 1)


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux, to limit a running server's files")
def test_a_full_disk_refuses_new_work_loses_none_and_clears_by_itself(tmp_path, model):
    home, arrives = write_home(tmp_path, CARDS | {"model": claude_card(model)}), threading.Event()
    model.script(Say("Worth keeping.", hold=arrives))
    with Server(home) as server:
        client, anyone = Client(server.url, server.headers()), Client(server.url, {})
        assert [anyone.visit(path).json()["status"] for path in ("/healthz", "/readyz")] == ["ok", "ready"]
        paid = client.send("model")
        request = model.wait_for(1, 90)

        process = psutil.Process(server.process.pid)
        _, most = process.rlimit(psutil.RLIMIT_FSIZE)
        room = (home / ".isthmus" / "isthmus.db-wal").stat().st_size + 400_000
        process.rlimit(psutil.RLIMIT_FSIZE, (room, most))
        with ThreadPoolExecutor(4) as threads:
            offers = list(threads.map(lambda number: client.offer("echo", f"{number} " * 300), range(60)))
        accepted = {number: offer.json()["result"] for number, offer in enumerate(offers) if offer.status_code == 200}
        assert {offer.status_code for offer in offers} == {200, 503}
        arrives.set()
        assert request.done.wait(30)
        refused = client.offer("model", "No room " * 10_000)
        assert (refused.status_code, "its disk is full" in refused.text) == (503, True)
        assert [anyone.visit(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        assert client.get("model", paid)["id"] == paid["id"]

        process.rlimit(psutil.RLIMIT_FSIZE, (most, most))
        eventually(lambda: anyone.visit("/readyz").status_code == 200)
        assert answer(client.settled("model", paid)) == "Worth keeping."
        for number, task in accepted.items():
            assert answer(client.settled("echo", task)) == f"{number} " * 300
    assert (len(model.requests), "Traceback" in server.log) == (1, False)
    assert rows(home, None, "SELECT count(*) FROM tasks") == [(len(accepted) + 1,)]
    assert rows(home, None, "PRAGMA integrity_check") == [("ok",)]
