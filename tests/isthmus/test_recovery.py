"""Real servers that are killed, stopped and replaced, on both stores."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from benchmarks.crashes import survive
from tests.support import crash_agents
from tests.support.crash_agents import notes
from tests.support.homes import ISTHMUS, Server, claude_card, eventually, python_card, write_home
from tests.support.mcp_remote import McpRemote
from tests.support.model_server import Say, Use
from tests.support.replicas import Client, answer, reason, rows, state, together

CARDS = {name: python_card(name, file=crash_agents.__file__) for name in ("stepper", "poison")}
CARDS |= {"asker": python_card("asker")}
QUICK = {"lease_seconds": 1, "shutdown_seconds": 1}


@pytest.fixture(scope="module")
def far(tmp_path_factory):
    """A remote A2A agent that outlives the gateway."""
    with Server(write_home(tmp_path_factory.mktemp("far"), CARDS), env={"ISTHMUS_DATABASE": ""}) as server:
        yield server


def opening(request):
    """How the card's own system prompt begins."""
    return request.system.split("\n\n")[1][:4]


def test_every_kind_resumes_at_its_unfinished_step(store, tmp_path, model, far):
    stalled = threading.Event()

    def respond(request):
        if opening(request) == "Look" and not request.tool_results:
            return Use(("stepper", {"message": str(tmp_path / "tool")}))
        if opening(request) == "Open":
            return Say("I propose a bridge.")
        return Say("That will do.", hold=stalled)

    model.respond = respond
    (tmp_path / "tool").touch()
    with McpRemote(tmp_path / "remote", transport="http") as remote:
        cards = CARDS | {
            "looker": claude_card(model, "Look it up.", tools=["stepper"], max_tokens=300),
            "opener": claude_card(model, "Open the talk.", max_tokens=300),
            "closer": claude_card(model, "Close the talk.", max_tokens=300),
            "talk": {"kind": "conversation", "description": "Talk.", "members": ["opener", "closer"], "max_turns": 2},
            "far": {"kind": "a2a", "description": "Far.", "url": f"{far.url}/a2a/stepper/", "token_env": "FAR"},
            "tools": remote.card(expose=["work"]),
        }
        budget = {"budgets": [{"per": "all", "period": "month", "max_cost_usd": 10}]}
        home = write_home(tmp_path / "home", cards, {"default": budget}, QUICK)
        with Server(home, env={"FAR": far.token()}) as server:
            client = Client(server.url, server.headers())
            texts = {"stepper": tmp_path / "near", "far": tmp_path / "far", "tools": "a", "looker": "Go", "talk": "Go"}
            tasks = {agent: client.send(agent, text) for agent, text in texts.items()}
            asked = client.send("asker", wait=True)
            model.wait_for(4, 90)
            eventually(lambda: notes(tmp_path / "near", "second") and remote.events("called"))
            [(far_id,)] = eventually(lambda: rows(far.home, None, "SELECT root_id FROM runs"))
            eventually(lambda: any(far_id.encode() in body for (body,) in rows(home, store, "SELECT body FROM events")))

            first = server.process.pid
            server.kill()
            stalled.set()
            for name in ("near", "far"):
                (tmp_path / name).touch()
            remote.release("a")
            second = server.start().process.pid
            done = {agent: client.settled(agent, task) for agent, task in tasks.items()}

            assert answer(done["stepper"]) == f"{first} {second}"
            assert answer(done["looker"]) == "That will do."
            assert notes(tmp_path / "near", "first") == notes(tmp_path / "tool", "first") == [first]
            assert answer(done["far"]) == f"{far.process.pid} {far.process.pid}"
            assert notes(tmp_path / "far", "first") == [far.process.pid]
            assert (state(done["tools"]), len(remote.events("called"))) == ("failed", 1)
            assert state(done["talk"]) == "completed"
            assert answer(client.send("asker", "Ada", task=asked, wait=True)) == "Hello, Ada."

    assert sorted(map(opening, model.requests)) == ["Clos", "Clos", "Look", "Look", "Look", "Open"]
    charges = rows(home, store, "SELECT state, amount FROM charges ORDER BY state")
    assert [kind for kind, _ in charges] == ["presumed"] * 2 + ["settled"] * 4
    ledger = sum(amount for _, amount in charges)
    assert model.bill <= ledger
    assert rows(home, store, "SELECT spent, reserved FROM accounts") == [(ledger, 0)]
    assert sum(task["metadata"]["usage"]["cost_usd"] for task in done.values()) == pytest.approx(ledger / 1e9, abs=1e-5)


def test_sigterm_hands_work_over_without_waiting_for_the_lease(store, tmp_path):
    home = write_home(tmp_path / "home", CARDS, settings={"lease_seconds": 3600, "shutdown_seconds": 1})
    with together(Server(home), Server(home)) as (old, new):
        client, path = Client(old.url, old.headers()), tmp_path / "work"
        task = client.send("stepper", path)
        eventually(lambda: notes(path, "second"))
        assert old.stop() == 0
        eventually(lambda: len(notes(path, "second")) == 2)
        path.touch()
        assert answer(client.at(new).settled("stepper", task)) == f"{old.process.pid} {new.process.pid}"
    assert "Traceback" not in old.log + new.log


def test_a_task_that_keeps_killing_its_process_fails_and_its_neighbours_do_not(store, tmp_path):
    home = write_home(tmp_path / "home", CARDS, settings=QUICK | {"max_attempts": 2})
    with Server(home) as server:
        client, path, trigger = Client(server.url, server.headers()), tmp_path / "work", tmp_path / "trigger"
        neighbours = [client.send("stepper", path) for _ in range(3)]
        eventually(lambda: len(notes(path, "second")) == 3)
        guilty = client.send("poison", trigger)
        trigger.touch()

        def failed():
            if server.process.poll() is not None:
                server.launch()
            return rows(home, store, "SELECT 1 FROM tasks WHERE state = 'failed'")

        eventually(failed, 120)
        path.touch()
        assert "died 3 times at the same step (max_attempts)" in reason(client.get("poison", guilty))
        assert [state(client.settled("stepper", task)) for task in neighbours] == ["completed"] * 3
    assert (len(notes(trigger, "killed")), len(notes(path, "first"))) == (3, 3)


def test_two_stdio_servers_and_an_http_one_start_together_on_an_empty_home(tmp_path):
    home = write_home(tmp_path / "home", CARDS)
    paths = [tmp_path / f"work-{number}" for number in range(12)]
    for path in paths:
        path.touch()

    def over_stdio(process, share):
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}

        def ask(method, params):
            print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=process.stdin)
            return next(reply for reply in map(json.loads, process.stdout) if "id" in reply)["result"]

        ask("initialize", hello)
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=process.stdin)
        calls = [ask("tools/call", {"name": "stepper", "arguments": {"message": str(path)}}) for path in share]
        return [call["structuredContent"]["state"] for call in calls], process.communicate(timeout=60)[1]

    with ExitStack() as stack:
        threads, pipes = (
            stack.enter_context(ThreadPoolExecutor(2)),
            dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )
        sessions = []
        for share in (paths[:4], paths[4:8]):
            process = stack.enter_context(
                subprocess.Popen([*ISTHMUS, "mcp", "--home", home], text=True, bufsize=1, **pipes)
            )
            stack.callback(process.kill)
            sessions.append(threads.submit(over_stdio, process, share))
        server = stack.enter_context(Server(home))
        client = Client(server.url, server.headers())
        assert [state(client.send("stepper", path, wait=True)) for path in paths[8:]] == ["completed"] * 4
        for states, log in (session.result(90) for session in sessions):
            assert (states, "database" in log + server.log, "Traceback" in log) == (["completed"] * 4, False, False)
    assert [(len(notes(path, "first")), len(notes(path, "second"))) for path in paths] == [(1, 1)] * 12


def test_conversations_under_random_kills_all_finish_and_pay_for_each_turn_once(store, tmp_path):
    figures = survive(tmp_path, store, conversations=6, kills=2, seed=1, seconds=0.3)
    assert figures["finished"] == 6 and figures["bill_usd"] <= figures["ledger_usd"]
