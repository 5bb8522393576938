"""Real servers whose event loop is held, or whose steps cannot be stopped, with a second replica watching."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from isthmus.gateway.clock import SECOND, now
from tests.support import blocking_agents, crash_agents
from tests.support.crash_agents import notes
from tests.support.homes import Server, eventually, python_card, write_home
from tests.support.processes import alive
from tests.support.replicas import Client, answer, rows, together

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses signals")

CARDS = {name: python_card(name, file=blocking_agents.__file__) for name in ("holder", "in_step", "in_thread")}
CARDS |= {"stepper": python_card("stepper", file=crash_agents.__file__)}


def patched(code):
    """The command, with something changed first."""
    return [sys.executable, "-P", "-c", f"{code}; import runpy; runpy.run_module('isthmus', run_name='__main__')"]


def hold(server, tmp_path, threads):
    """Starts a task with a step in flight, and then one that holds the loop. That one's send may not be answered."""
    client = Client(server.url, server.headers())
    neighbour = client.send("stepper", tmp_path / "work")
    eventually(lambda: notes(tmp_path / "work", "second"))
    sending = threads.submit(client.send, "holder", tmp_path / "held")
    eventually(lambda: notes(tmp_path / "held", "began"))
    return client, neighbour, sending


def test_a_held_loop_costs_no_lease(store, tmp_path):
    home = write_home(tmp_path / "home", CARDS, settings={"lease_seconds": 2})
    with together(Server(home), Server(home)) as (busy, other), ThreadPoolExecutor(1) as threads:
        try:
            client, neighbour, sending = hold(busy, tmp_path, threads)
            long_after = now() + 6 * SECOND
            eventually(lambda: rows(home, store, "SELECT min(due_at) FROM runs")[0][0] > long_after)
            assert rows(home, store, "SELECT fence FROM runs") == [(1,), (1,)]
        finally:
            (tmp_path / "held").touch()
        (tmp_path / "work").touch()
        pid = busy.process.pid
        assert answer(client.settled("holder", sending.result())) == str(pid)
        assert answer(client.settled("stepper", neighbour)) == f"{pid} {pid}"
    assert notes(tmp_path / "held", "began") == notes(tmp_path / "work", "second") == [pid]
    assert "Traceback" not in busy.log + other.log


@pytest.mark.parametrize("fate", ["stuck", "stopped"])
def test_a_process_that_stays_held_or_is_stopped_loses_its_runs(store, tmp_path, fate):
    home = write_home(tmp_path / "home", CARDS, settings={"lease_seconds": 1})
    # The other has no card for the agent that holds the loop, which would hold its loop too.
    spare = write_home(tmp_path / "spare", {"stepper": CARDS["stepper"]}, settings={"lease_seconds": 1})
    (home / ".isthmus").mkdir()
    (spare / ".isthmus").symlink_to(home / ".isthmus")
    command = patched(f"from isthmus.gateway.runner import standby; standby.STUCK = {2 if fate == 'stuck' else 1000}")
    with together(Server(home, command=command), Server(spare)) as (busy, other), ThreadPoolExecutor(1) as threads:
        try:
            client, neighbour, _ = hold(busy, tmp_path, threads)
            if fate == "stopped":
                busy.process.send_signal(signal.SIGSTOP)
            (tmp_path / "work").touch()
            assert answer(client.at(other).settled("stepper", neighbour)) == f"{busy.process.pid} {other.process.pid}"
        finally:
            busy.kill()


@pytest.mark.parametrize("agent", ["in_step", "in_thread"])
def test_blocking_work_is_not_started_again_until_its_process_has_exited(store, tmp_path, agent):
    home = write_home(tmp_path / "home", CARDS, settings={"lease_seconds": 3600, "shutdown_seconds": 0.1})
    # For one of them, exiting takes longer than the last lease that the process writes.
    command = patched(f"import atexit, time; atexit.register(time.sleep, {4 if agent == 'in_step' else 0})")
    with together(Server(home, command=command), Server(home)) as (old, new):
        client, path = Client(old.url, old.headers()), tmp_path / "work"
        try:
            task = client.send(agent, path)
            eventually(lambda: notes(path, "began"))
            old.process.terminate()
            eventually(lambda: len(notes(path, "began")) == 2)
            assert not alive(old.process.pid)
        finally:
            path.touch()
        assert answer(client.at(new).settled(agent, task)) == str(new.process.pid)
        assert old.process.wait() == 0
    assert "Traceback" not in old.log + new.log
