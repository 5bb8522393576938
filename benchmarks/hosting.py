"""What hosting adds to a framework's own time for a one-tool task, and what a thousand waiting tasks hold.

python -m benchmarks.hosting [--rounds 5] [--calls 20] [--only FRAMEWORK ...]
"""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import aiohttp

from benchmarks.load import A2A, megabytes
from tests.support import frameworks
from tests.support.homes import Server, isthmus, write_home
from tests.support.model_server import ModelServer, Say, Use
from tests.support.processes import workers_of
from tests.support.replicas import rows

MODEL_SECONDS = (0, 0.1)
"""How long the model takes over each of a task's two calls. A real one takes a second or more."""
WAITING = 1000
NATIVE = """
import asyncio, json, sys, time
from native import native

async def timed():
    start = time.perf_counter()
    assert "delivered" in await native("look_up A1")
    return time.perf_counter() - start

loop = asyncio.new_event_loop()
for line in sys.stdin:
    print(json.dumps([loop.run_until_complete(timed()) for _ in range(int(line))]), flush=True)
"""


def shop(seconds):
    def respond(request):
        if request.tool_results:
            return Say("It was delivered.", chunks=2, delay=seconds / 2)
        tool = "refund" if "refund" in request.last_text else "look_up"
        return Use((tool, {"order": "A1"}), chunks=2, delay=seconds / 2)

    return respond


@contextmanager
def native(name, model):
    """The framework by itself, in a warm process. Yields a function that times so many tasks."""
    env = {"PATH": os.defpath, **frameworks.OFFLINE, **frameworks.model_variables(model)}
    command, pipe = [frameworks.interpreter(name), "-B", "-c", NATIVE], subprocess.PIPE
    with subprocess.Popen(
        command, cwd=frameworks.FOLDER / name, env=env, stdin=pipe, stdout=pipe, text=True
    ) as process:

        def timed(calls):
            print(calls, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield timed


@contextmanager
def gateway(folder, names, model):
    """As shipped: the starter policy, a token, the guards, the audit trail and durable commits."""
    isthmus(folder, "init", folder)
    for name in names:
        own = {"entry": frameworks.entry(name), "interpreter": str(frameworks.interpreter(name))}
        write_home(folder, {name: {"kind": "python", "description": "A shop.", **own, "env": frameworks.OFFLINE}})
    with Server(folder, env=frameworks.model_variables(model)) as server:
        yield server


async def hosted(way, calls):
    async with aiohttp.ClientSession() as session:
        seconds = []
        for _ in range(calls):
            start = time.perf_counter()
            assert "delivered" in await way.call(session, None, "look_up A1")
            seconds.append(time.perf_counter() - start)
    return seconds


def compare(server, name, model, rounds, calls):
    way, cells = A2A(f"{server.url}/a2a/{name}/", server.token()), []
    with native(name, model) as timed:
        for seconds in MODEL_SECONDS:
            model.respond, alone, through = shop(seconds), [], []
            timed(3), asyncio.run(hosted(way, 3))
            for _ in range(rounds):
                alone += timed(calls if seconds == 0 else max(calls // 4, 1))
                through += asyncio.run(hosted(way, calls if seconds == 0 else max(calls // 4, 1)))
            own, ours = statistics.median(alone), statistics.median(through)
            cells.append(f"{own * 1000:.0f} ms; {ours / own - 1:+.0%}")
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


async def leave_waiting(way, count):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=8)) as session:

        async def ask():
            async with session.post(way.url, json=way.request("refund A1"), headers=way.headers) as response:
                assert "INPUT_REQUIRED" in await response.text()

        await asyncio.gather(*(ask() for _ in range(count)))


def waiting(folder, name, model, count):
    model.respond = shop(0)
    with gateway(folder, [name], model) as server:
        asyncio.run(leave_waiting(A2A(f"{server.url}/a2a/{name}/", server.token()), count))
        warm = len(workers_of(server.process.pid))
        server.stop()
        server.start()
        time.sleep(2)
        [(paused,)] = rows(folder, None, "SELECT count(*) FROM runs WHERE paused = 1")
        after, memory = len(workers_of(server.process.pid)), megabytes(server.process.pid)
    print(f"\n{paused:,} waiting tasks: {warm} warm processes, and {after} after a restart, in {memory:.0f} MB.")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="each times the framework alone, then hosted")
    parser.add_argument("--calls", type=int, default=20, help="in each round")
    parser.add_argument("--only", nargs="+", choices=frameworks.NAMES, default=frameworks.NAMES)
    options = parser.parse_args(arguments)
    os.environ["ISTHMUS_TEST_OUTSIDE"] = "1"
    with tempfile.TemporaryDirectory() as scratch, ModelServer() as model:
        model.remembers = model.alternating = False
        print(f"| Framework | {' | '.join(f'Model takes {each * 1000:.0f} ms' for each in MODEL_SECONDS)} |")
        print("|---" * (1 + len(MODEL_SECONDS)) + "|")
        with gateway(Path(scratch, "timed"), options.only, model) as server:
            for name in options.only:
                compare(server, name, model, options.rounds, options.calls)
        waiting(Path(scratch, "waiting"), options.only[-1], model, WAITING)


if __name__ == "__main__":
    main()
