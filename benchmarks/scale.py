"""Compares a store of a million tasks with one that is all but empty, and an idle server's CPU with and without
10,000 paused tasks. CPU counts the server and its PostgreSQL backends.

python -m benchmarks.scale [--tasks 1000000] [--paused 10000] [--only calls|idle]
"""

import argparse
import asyncio
import os
import random
import statistics
import tempfile
import time
import uuid
from contextlib import closing
from pathlib import Path

import apsw
import httpx2
import psutil

from isthmus.gateway.clock import DAY, now
from tests.support.core import core
from tests.support.homes import Server, isthmus, python_card
from tests.support.postgres import PostgresServer, sql
from tests.support.replicas import together

PAGE = 50
ROUNDS = 20
IDLE_SECONDS = 60
CARDS = {"echo": python_card("echo"), "rare": python_card("echo"), "failer": python_card("failer")}
CARDS |= {"asker": python_card("asker")}


async def _run(home, agents):
    async with core(home, CARDS) as gateway:
        views = []
        for start in range(0, len(agents), 100):
            views += await asyncio.gather(*map(gateway.run, agents[start : start + 100]))
        return [view.task for view in views]


def fill(home, count):
    """Stores a page of each kind of task that is listed, and `count` newer copies of one, with logs and audit records.

    Half of the copies are the measured caller's. Returns the ids of that caller's `echo` tasks.
    """
    tasks = asyncio.run(_run(home, ["rare", "failer", "echo"] * PAGE))
    model, ids = tasks[-1], [task.id for task in tasks if task.agent == "echo"]
    with closing(apsw.Connection(str(home / ".isthmus" / "isthmus.db"))) as db:
        db.execute("PRAGMA synchronous = OFF; PRAGMA cache_size = -1000000; BEGIN")
        [(seq, body)] = db.execute("SELECT seq, body FROM tasks WHERE id = ?", (model.id,))
        events = db.execute("SELECT seq, step, body FROM events WHERE task_id = ?", (model.id,)).fetchall()
        [(position, hashed, record)] = db.execute("SELECT position, hash, body FROM audit ORDER BY id DESC LIMIT 1")
        db.execute("UPDATE tasks SET updated_at = updated_at - ?", (31 * DAY,))
        began = now() - 30 * DAY
        for number in range(count):
            at, caller = began + number * 30 * DAY // count, "alice" if number % 2 else f"caller-{number % 1000}"
            task_id, context_id = (str(uuid.UUID(int=at << 80 | random.getrandbits(80))) for _ in range(2))
            copy = body.replace(model.id.encode(), task_id.encode()).replace(b"alice", caller.encode())
            row = (task_id, caller, context_id, at, seq, copy.replace(model.context_id.encode(), context_id.encode()))
            db.execute("INSERT INTO tasks VALUES (?, NULL, ?, 'echo', ?, 'completed', ?, ?, ?)", row)
            db.executemany(
                "INSERT INTO events VALUES (?, ?, ?, ?, ?)", [(task_id, n, at, *rest) for n, *rest in events]
            )
            records = [(at, record, position := position + 1, hashed) for _ in range(2)]
            db.executemany("INSERT INTO audit (at, body, position, hash) VALUES (?, ?, ?, ?)", records)
            ids += [task_id] if caller == "alice" else []
        db.execute("UPDATE audit_ends SET position = ? WHERE name = 'head'; COMMIT", (position,))
    return ids


def serving(home, postgres):
    """A server on the home's file, or on a copy of it in PostgreSQL."""
    if postgres is None:
        return Server(home)
    copied = isthmus(home, "copy", "--to", url := postgres.create(), timeout=3600)
    assert copied.returncode == 0, copied.stderr
    sql(url, "VACUUM")  # As autovacuum would have, long before a store grew so large.
    return Server(home, env={"ISTHMUS_DATABASE": url})


def cpu(server):
    """Seconds used so far, by process."""
    pids = [server.process.pid]
    if url := server.env.get("ISTHMUS_DATABASE"):
        ours = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'isthmus'"
        pids += [pid for (pid,) in sql(url, ours)]
    return {pid: sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids}


def used(server, before):
    return sum(seconds - before.get(pid, 0) for pid, seconds in cpu(server).items())


def _calls():
    """Each is a name, how many to make in a round, the agent, the method, its parameters and a check."""

    def message(_):
        return {"message": {"role": "ROLE_USER", "messageId": str(uuid.uuid4()), "parts": [{"text": "Hello"}]}}

    def page(result):
        return len(result["tasks"]) == PAGE

    yield "get", 100, "echo", "GetTask", lambda ids: {"id": random.choice(ids)}, lambda task: task["artifacts"]
    yield "list", 20, "echo", "ListTasks", lambda _: {}, page
    yield "list, a rare card", 20, "rare", "ListTasks", lambda _: {}, page
    yield "list, a rare state", 20, "failer", "ListTasks", lambda _: {"status": "TASK_STATE_FAILED"}, page
    yield "send", 50, "echo", "SendMessage", message, lambda sent: sent["task"]["artifacts"]


def compare(store, servers, ids):
    """The servers take turns, so that whatever else the machine does falls on both."""
    with httpx2.Client(timeout=60, trust_env=False) as http:
        for name, each_round, agent, method, parameters, check in _calls():
            times, spent = ([], []), [0, 0]
            for turn in range(-2, 2 * ROUNDS):
                server, side = servers[turn % 2], turn % 2
                headers, before, taken = server.headers() | {"A2A-Version": "1.0"}, cpu(server), []
                for _ in range(each_round):
                    call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters(ids[side])}
                    began = time.perf_counter()
                    response = http.post(f"{server.url}/a2a/{agent}/", headers=headers, json=call)
                    taken.append(time.perf_counter() - began)
                    assert check(response.json()["result"]), response.text
                if turn >= 0:
                    times[side].extend(taken)
                    spent[side] += used(server, before)
            empty, full = (statistics.median(each) * 1000 for each in times)
            print(
                f"{store} {name}: median {empty:.2f} ms empty, {full:.2f} ms full, {full / empty:.2f} times;"
                f" CPU {spent[1] / spent[0]:.2f} times",
                flush=True,
            )


def idle(store, servers):
    time.sleep(5)
    before = [cpu(server) for server in servers]
    time.sleep(IDLE_SECONDS)
    none, many = (used(server, began) / IDLE_SECONDS for server, began in zip(servers, before, strict=True))
    print(f"{store} idle: {none:.2%} of a core with no paused tasks, {many:.2%} with them", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=1_000_000)
    parser.add_argument("--paused", type=int, default=10_000)
    parser.add_argument("--only", choices=["calls", "idle"])
    options = parser.parse_args()
    os.environ.pop("ISTHMUS_DATABASE", None)
    with tempfile.TemporaryDirectory() as scratch, PostgresServer(durable=True) as postgres:
        empty, full, calm, waiting = (Path(scratch, name) for name in ("empty", "full", "calm", "waiting"))
        # PostgreSQL goes first, so that it is copied before anything has been sent.
        stores = (("PostgreSQL", postgres), ("SQLite", None))
        if options.only != "idle":
            ids = fill(empty, 0), fill(full, options.tasks)
            for store, engine in stores:
                with together(serving(empty, engine), serving(full, engine)) as servers:
                    compare(store, servers, ids)
        if options.only != "calls":
            asyncio.run(_run(calm, []))
            assert all(task.state.paused for task in asyncio.run(_run(waiting, ["asker"] * options.paused)))
            for store, engine in stores:
                with together(serving(calm, engine), serving(waiting, engine)) as servers:
                    idle(store, servers)


if __name__ == "__main__":
    main()
