"""Kills servers in the middle of conversations and checks that nothing is lost, repeated or overspent. Then times
how long a task waits for another process when its own is killed, frozen or stopped.

python -m benchmarks.crashes [--conversations 100] [--kills 20] [--seed 1] [--only kills|takeover]
"""

import argparse
import json
import os
import random
import re
import signal
import tempfile
import threading
import time
from collections import Counter, defaultdict
from pathlib import Path

import psutil

from tests.support import crash_agents
from tests.support.homes import Server, claude_card, eventually, python_card, write_home
from tests.support.model_server import ModelServer, Say
from tests.support.postgres import PostgresServer
from tests.support.replicas import Client, answer, rows, together

TURNS = 10
CAP_USD = 1
LONGEST_TAKEOVER = 12
"""Seconds: the default lease and two more."""
WORDS = [f"{first}{second}" for first in "bdfgklmnprst" for second in ("ara", "elo", "imu", "ost", "ux")]


class Script:
    """Gives every model call a reply of its own, so that a transcript shows which call each turn came from."""

    def __init__(self, model, chance, seconds):
        self.calls = defaultdict(list)
        """For each conversation: the replies that each call was shown, and the call."""
        self.reached = set()
        self.flowing = threading.Event()
        self._model, self._chance, self._seconds = model, chance, seconds
        model.respond = self._respond

    def _respond(self, request):
        prompt = "\n".join(request.texts)
        topic, shown = int(re.search(r"topic-(\d+)", prompt)[1]), re.findall(r"reply-\d+", prompt)
        self.calls[topic].append((shown, request))
        self.reached.add((topic, len(shown)))
        text = f"reply-{len(self._model.requests)} {' '.join(self._chance.sample(WORDS, 12))}"
        return Say(text, hold=self.flowing, hold_after=0, delay=self._chance.uniform(0, self._seconds / 3))


def survive(folder, url, *, conversations, kills, seed, seconds=2.0):
    """Raises AssertionError unless all is well. A reply takes up to `seconds`."""
    chance = random.Random(seed)
    with ModelServer() as model:
        script = Script(model, random.Random(seed), seconds)
        cards = {name: claude_card(model, f"You are {name}.", max_tokens=200) for name in ("ada", "ben")}
        cards["talk"] = {"kind": "conversation", "description": "Talk.", "members": ["ada", "ben"], "max_turns": TURNS}
        budget = {"per": "all", "period": "month", "max_cost_usd": CAP_USD * conversations}
        policy = {"run": {"max_cost_usd": CAP_USD}, "budgets": [budget]}
        home = write_home(folder, cards, {"default": policy}, {"lease_seconds": 2, "max_attempts": kills + 5})
        env = {"TEST_MODEL_KEY": model.key, "ISTHMUS_DATABASE": url or ""}
        with together(Server(home, env=env), Server(home, env=env)) as servers:
            client = Client(servers[0].url, servers[0].headers())
            tasks = [client.at(servers[n % 2]).send("talk", f"Discuss topic-{n}.") for n in range(conversations)]
            for mark in sorted(chance.choices(range(1, conversations * (TURNS - 3)), k=kills)):
                script.flowing.set()
                eventually(lambda mark=mark: len(script.reached) >= mark, 300)
                time.sleep(chance.uniform(0, seconds / 10))
                victim = chance.choice(eventually(lambda: [each for each in servers if _calling(each, model)], 300))
                # New calls wait while a server is down, or the work would be over before the kills are.
                script.flowing.clear()
                victim.kill()
                assert "Traceback" not in victim.log, victim.log
                victim.start()
            script.flowing.set()
            eventually(lambda: not rows(home, url, "SELECT 1 FROM runs LIMIT 1") or time.sleep(0.5), 600)
            tasks = [client.get("talk", task) for task in tasks]
        return _check(tasks, script, home, url) | {"kills": kills, "bill_usd": model.bill / 1e9}


def _calling(server, model):
    port = int(model.url.rpartition(":")[2])
    return any(each.raddr and each.raddr.port == port for each in psutil.Process(server.process.pid).net_connections())


def _check(tasks, script, home, url):
    charges = defaultdict(list)
    for root_id, state, amount in rows(home, url, "SELECT root_id, state, amount FROM charges"):
        charges[root_id].append((state, amount))
    for topic, task in enumerate(tasks):
        assert (task["status"]["state"], task["metadata"]["stop_reason"]) == ("completed", "max_turns"), task["status"]
        turns = re.findall(r"reply-\d+", json.dumps(task["history"]))
        assert len(turns) == len(set(turns)) == TURNS, turns
        calls = script.calls[topic]
        # No turn that anybody was shown has been replaced, and no call went back to an earlier one.
        assert all(shown == turns[: len(shown)] for shown, _ in calls)
        assert [len(shown) for shown, _ in calls] == sorted(len(shown) for shown, _ in calls)
        # Each turn was paid for once. Any further call was one that a kill cut off, and was charged in full.
        states = Counter(state for state, _ in charges[task["id"]])
        assert (states["settled"], states["reserved"]) == (TURNS, 0), states
        assert len(calls) <= TURNS + states["presumed"]
        ledger = sum(amount for _, amount in charges[task["id"]])
        assert sum(request.billed for _, request in calls) <= ledger <= CAP_USD * 10**9
        assert abs(task["metadata"]["usage"]["cost_usd"] - ledger / 1e9) < 1e-6
    ledger = sum(amount for each in charges.values() for _, amount in each)
    assert rows(home, url, "SELECT sum(spent), sum(reserved) FROM accounts") == [(ledger, 0)]
    cut_off = sum(map(len, script.calls.values())) - TURNS * len(tasks)
    return {"finished": len(tasks), "calls_cut_off": cut_off, "ledger_usd": ledger / 1e9}


def takeover(folder, url, number, tries=5):
    """The longest wait, in seconds, from a signal to the task's running elsewhere. The lease is the default."""
    cards = {"stepper": python_card("stepper", file=crash_agents.__file__)}
    home = write_home(folder, cards, settings={"shutdown_seconds": 1})
    env, waits = {"ISTHMUS_DATABASE": url or ""}, []
    with Server(home, env=env) as heir:
        for attempt in range(tries):
            with Server(home, env=env) as owner:
                client, path = Client(owner.url, heir.headers()), folder / f"work-{attempt}"
                task = client.send("stepper", path)
                eventually(lambda path=path: crash_agents.notes(path, "second"))
                # The first try is the worst case, a lease that is new. The others fall across a renewal.
                time.sleep(0.1 + attempt * 0.6)
                began = time.monotonic()
                owner.process.send_signal(number)
                try:
                    eventually(lambda path=path: len(crash_agents.notes(path, "second")) == 2)
                    waits.append(time.monotonic() - began)
                finally:
                    owner.process.send_signal(signal.SIGCONT)
                path.touch()
                assert answer(client.at(heir).settled("stepper", task)) == f"{owner.process.pid} {heir.process.pid}"
    return max(waits)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("conversations", 100), ("kills", 20), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--only", choices=["kills", "takeover"])
    options = vars(parser.parse_args())
    only = options.pop("only")
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "ISTHMUS_", "OTEL_"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as scratch, PostgresServer(durable=True) as postgres:
        for store, database in (("SQLite", lambda: None), ("PostgreSQL", postgres.create)):
            folder = Path(scratch, store)
            if only != "takeover":
                print(store, survive(folder / "kills", database(), **options), flush=True)
            for number in (signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM) if only != "kills" else ():
                longest = takeover(folder / number.name, database(), number)
                print(f"{store} take-over after {number.name}: at most {longest:.1f} s", flush=True)
                assert longest <= LONGEST_TAKEOVER


if __name__ == "__main__":
    main()
