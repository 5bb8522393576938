"""Two replicas, each with a home of its own, on one PostgreSQL database behind a round-robin nginx."""

import signal
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import httpx2
import pytest
from mcp import Client as McpClient
from mcp.client.streamable_http import streamable_http_client

from isthmus.gateway.clock import now
from tests.support import crash_agents
from tests.support.crash_agents import notes
from tests.support.homes import Server, claude_card, eventually, isthmus, python_card, write_home
from tests.support.model_server import Say
from tests.support.postgres import PostgresServer, sql
from tests.support.replicas import Client, answer, nginx, state, together

POLICIES = {
    "rate": {"match": {"callers": ["hasty"]}, "rate": {"requests_per_minute": 5}},
    "budget": {"match": {"agents": ["paid"]}, "budgets": [{"per": "all", "period": "month", "max_cost_usd": 0.07}]},
}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, model_server):
    cards = {name: python_card(name, file=crash_agents.__file__) for name in ("stepper", "ticker")}
    cards |= {"asker": python_card("asker"), "echo": python_card("echo"), "model": claude_card(model_server)}
    cards |= {"paid": python_card("echo", price_per_call_usd=0.01)}
    folder = tmp_path_factory.mktemp("fleet")
    with PostgresServer() as postgres:
        url = postgres.create()
        env = {"ISTHMUS_DATABASE": url, "ISTHMUS_SECRET_KEY": "k" * 32, "TEST_MODEL_KEY": model_server.key}
        homes = [write_home(folder / name, cards, POLICIES, {"lease_seconds": 3}) for name in ("one", "two")]
        with together(*(Server(home, env=env) for home in homes)) as (one, two), nginx(folder / "n", one, two) as front:
            client = Client(front, one.headers())
            yield SimpleNamespace(
                one=one, two=two, client=client, postgres=postgres, url=url, log=folder / "n/replicas"
            )
        assert not any(text in one.log + two.log for text in ("Traceback", "secret key", postgres.password))
        assert (one.log + two.log).count("shown only once") == 1


@contextmanager
def on_both_replicas(fleet):
    before = len(fleet.log.read_text())
    yield
    eventually(lambda: len(set(fleet.log.read_text()[before:].split())) == 2)


def test_a_task_started_on_one_streams_from_the_other_with_no_gap_or_duplicate(fleet, tmp_path):
    with on_both_replicas(fleet):
        task = fleet.client.send("ticker", tmp_path / "go")
        with fleet.client.following("ticker", task) as events:
            artifacts = next(events).get("artifacts", [])
            (tmp_path / "go").touch()
            *chunks, last = events
    artifacts += [chunk["artifact"] for chunk in chunks]
    heard = "".join(part["text"] for artifact in artifacts for part in artifact["parts"])
    assert (heard.split(), state(last)) == ([str(number) for number in range(200)], "completed")


def test_a_question_from_one_is_answered_on_the_other(fleet):
    with on_both_replicas(fleet):
        asked = fleet.client.send("asker", wait=True)
        assert answer(fleet.client.send("asker", "Ada", task=asked, wait=True)) == "Hello, Ada."


def test_a_cancel_on_one_stops_the_work_on_the_other(fleet, tmp_path):
    with on_both_replicas(fleet):
        task = fleet.client.send("stepper", path := tmp_path / "never")
        eventually(lambda: notes(path, "second"))
        assert state(fleet.client.cancel("stepper", task)) == "canceled"
    assert eventually(lambda: notes(path, "canceled")) == notes(path, "second")


@pytest.mark.anyio
@pytest.mark.parametrize("revision", ["legacy", "2026-07-28"])
async def test_mcp_needs_no_sticky_routing(fleet, revision):
    with on_both_replicas(fleet):
        async with (
            httpx2.AsyncClient(headers=fleet.client.headers, timeout=60, trust_env=False) as http,
            McpClient(streamable_http_client(f"{fleet.client.url}/mcp", http_client=http), mode=revision) as mcp,
        ):
            assert "asker" in [tool.name for tool in (await mcp.list_tools()).tools]
            asked = (await mcp.call_tool("asker", {"message": "Hello"})).structured_content
            done = await mcp.call_tool("task_reply", {"task_id": asked["task_id"], "message": "Ada"})
            assert (asked["state"], done.structured_content["text"]) == ("input-required", "Hello, Ada.")


def test_a_budget_is_shared(fleet):
    with on_both_replicas(fleet):
        tasks = [fleet.client.send("paid") for _ in range(20)]
    states = [state(fleet.client.settled("paid", task)) for task in tasks]
    assert sorted(states) == ["completed"] * 7 + ["rejected"] * 13


def test_a_rate_and_a_revocation_are_shared(fleet):
    hasty = Client(fleet.client.url, fleet.two.headers("hasty"))
    with on_both_replicas(fleet):
        assert [hasty.offer("echo").status_code for _ in range(8)] == [200] * 5 + [429] * 3
    assert isthmus(fleet.one.home, "token", "revoke", "hasty", env=fleet.one.env).returncode == 0
    eventually(lambda: [hasty.at(server).offer("echo").status_code for server in (fleet.one, fleet.two)] == [401, 401])


def test_a_replica_that_thaws_after_its_lease_cannot_write(fleet, tmp_path):
    frozen, other, path = fleet.one.process, fleet.client.at(fleet.two), tmp_path / "work"
    task = fleet.client.at(fleet.one).send("stepper", path)
    eventually(lambda: notes(path, "second"))
    frozen.send_signal(signal.SIGSTOP)
    try:
        eventually(lambda: len(notes(path, "second")) == 2)
        path.touch()
        done = other.settled("stepper", task)
    finally:
        frozen.send_signal(signal.SIGCONT)
    assert answer(done) == f"{frozen.pid} {fleet.two.process.pid}"
    assert answer(fleet.client.at(fleet.one).send("echo", "awake", wait=True)) == "awake"
    assert fleet.client.at(fleet.one).get("stepper", task) == done


def test_a_reply_that_arrives_while_postgres_is_down_is_kept_and_paid_for_once(fleet, model):
    client, arrives = fleet.client, threading.Event()
    model.script(Say("Worth keeping.", hold=arrives))
    task = client.send("model")
    request = model.wait_for(1, 90)
    [(lease_ends,)] = sql(fleet.url, "SELECT due_at FROM runs WHERE root_id = $1", task["id"])

    fleet.postgres.stop(crash=True)
    try:
        arrives.set()
        assert request.done.wait(30)
        for server in (fleet.one, fleet.two):
            refused = client.at(server).offer("model", "Too soon")
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
            assert "cannot use its database" in refused.text
            assert [client.at(server).visit(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        eventually(lambda: now() > lease_ends + 1000)
    finally:
        fleet.postgres.start()

    eventually(lambda: all(client.at(each).visit("/readyz").status_code == 200 for each in (fleet.one, fleet.two)))
    assert answer(client.settled("model", task)) == "Worth keeping."
    assert len(model.requests) == 1
    assert sql(fleet.url, "SELECT state, amount FROM charges WHERE agent = 'model'") == [("settled", model.bill)]
    assert sql(fleet.url, "SELECT id FROM tasks WHERE card = 'model'") == [(task["id"],)]


def test_a_replica_with_another_key_is_told(fleet, tmp_path):
    with Server(write_home(tmp_path), env={"ISTHMUS_DATABASE": fleet.url}) as odd:
        assert "Set ISTHMUS_SECRET_KEY to the same value on every replica" in odd.log
