"""A real server at the limits of its machine."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

from tests.support import blocking_agents, programs
from tests.support.crash_agents import notes
from tests.support.homes import ISTHMUS, Server, eventually, python_card, write_home
from tests.support.postgres import sql
from tests.support.processes import alive
from tests.support.replicas import Client, answer, reason, state

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="changes another process's limits")

CARDS = {"bulky": python_card("bulky", file=blocking_agents.__file__), "asker": python_card("asker")}
FULL = """
    CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN RAISE disk_full; END $$
"""


def test_a_result_larger_than_the_free_disk_fails_its_task_and_nothing_else(store, tmp_path):
    with Server(write_home(tmp_path, CARDS)) as server:
        client = Client(server.url, server.headers())
        asked = client.send("asker", wait=True)
        if store:
            sql(store, FULL)
            when = "FOR EACH ROW WHEN (length(NEW.body) > 800000) EXECUTE FUNCTION no_room()"
            sql(store, f"CREATE TRIGGER no_room BEFORE INSERT ON events {when}")
        else:
            psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_FSIZE, (900_000, 900_000))
        for text in ("3000000 answer", "3000000 step", "3000000 emit", "950000 answer"):
            task = client.settled("bulky", client.send("bulky", text), 30)
            assert (state(task), "has no room for" in reason(task)) == ("failed", True)
        assert state(client.cancel("asker", asked)) == "canceled"
        assert answer(client.send("bulky", "6 answer", wait=True)) == "ab ab "
    assert "Traceback" not in server.log


@pytest.mark.parametrize(("streams", "soft", "warned"), [(1000, 2256, False), (10_000, 4096, True)])
def test_the_limit_on_open_files_is_raised_or_there_is_a_warning(tmp_path, streams, soft, warned):
    home = write_home(tmp_path, CARDS, settings={"limits": {"open_streams": streams}})
    command = ["sh", "-c", 'ulimit -Sn 1024; ulimit -Hn 4096; exec "$@"', "sh", *ISTHMUS]
    with Server(home, command=command) as server:
        assert psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_NOFILE) == (soft, 4096)
    assert ("may open 4096 files, too few for 10000 streams (limits.open_streams)" in server.log) == warned


@pytest.mark.parametrize("way", ["run", "mcp", "workers"])
def test_a_program_and_its_children_end_with_a_killed_gateway(tmp_path, way):
    card = {"kind": "command", "description": "A program.", "command": [sys.executable, programs.__file__, "detach"]}
    home, path = write_home(tmp_path / "home", {"parent": card}), tmp_path / "work"
    with ExitStack() as stack:
        if way == "workers":
            server = stack.enter_context(Server(home, "--workers", "2"))
            Client(server.url, server.headers()).send("parent", path)
        else:
            words = ["run", "parent", path] if way == "run" else ["mcp"]
            pipes = {"stdin": subprocess.PIPE if way == "mcp" else subprocess.DEVNULL, "stdout": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen([*ISTHMUS, *words, "--home", home], text=True, **pipes))
            stack.callback(process.kill)
        if way == "mcp":
            hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
            call = {"name": "parent", "arguments": {"message": str(path)}}
            for message in (
                {"id": 1, "method": "initialize", "params": hello},
                {"method": "notifications/initialized"},
                {"id": 2, "method": "tools/call", "params": call},
            ):
                print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)
        pids = eventually(lambda: notes(path, "began"), 90)
        try:
            psutil.Process(pids[0]).parent().kill()
            eventually(lambda: not any(map(alive, pids)), 8)
        finally:
            for pid in filter(alive, pids):
                os.kill(pid, signal.SIGKILL)
