"""The cap across replicas, while they are restarted and killed."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import pytest

from isthmus.gateway.money import from_usd
from tests.support.homes import Server, claude_card, eventually, python_card, write_home
from tests.support.metered import APIS, agent_key, bill_for, cap, cost, ending, plan, provider_variables, usage
from tests.support.model_server import BadGateway, Cut, Fail, Say, Use, words
from tests.support.replicas import Client, nginx, rows, state, together

CAP = 0.03


def replicas(path, model, agent, count, policies=(), settings=None, cards=()):
    write_home(path, {"far": agent.card(metered="tagged"), **dict(cards)}, policies, settings)
    agent.key = agent_key(path)
    env = provider_variables(model) | {"TEST_MODEL_KEY": model.key}
    return together(*(Server(path, env=env) for _ in range(count)))


def all_settled(server, store, client, tasks, seconds=150):
    eventually(lambda: time.sleep(0.3) or rows(server.home, store, "SELECT count(*) FROM runs") == [(0,)], seconds)
    return {tag: client(tag).at(server).get(agent, task) for tag, (agent, task) in tasks.items()}


@pytest.mark.timeout(400)
def test_two_hundred_endless_agents_overspend_by_nothing(tmp_path, store, model, agent):
    dice, fates, disturbed = random.Random(13), Counter(), set()

    def respond(request):
        size = {"messages": 500, "chat": 600, "responses": 2500}[request.api]
        rough = request.last_text.startswith("rough")
        fate = dice.choices(["fine", "busy", "cut", "drop", "502"], [10, 2, 1, 1, 1] if rough else [5, 1, 0, 0, 0])[0]
        fates[fate] += 1
        if fate in ("cut", "drop", "502"):
            disturbed.add(request.last_text)
        return {
            "fine": Say(words(size), chunks=2),
            "busy": Fail(529, retry_after=0.01),
            "cut": Cut(words(size)),
            "drop": Cut(words(size), abruptly=True),
            "502": BadGateway(Say(words(size))),
        }[fate]

    model.respond = respond
    with replicas(tmp_path, model, agent, 3, cap(CAP), {"lease_seconds": 6}) as (one, two, doomed):
        agent.gateways = [one.url, two.url, doomed.url]
        callers = [one.headers(f"caller{number}") for number in range(4)]
        tags = [f"{'rough' if number % 2 else 'calm'} {number}" for number in range(200)]

        def client(tag):
            return Client(one.url, callers[int(tag.split()[1]) % 4])

        def start(tag):
            number = int(tag.split()[1])
            api, stream, parallel = APIS[number % 3], number % 4 < 2, 1 + number % 5 // 3
            limit = 3000 if api == "responses" else 700
            wanted = plan(
                api=api, stream=stream, parallel=parallel, max_tokens=limit, calls=None, on_error="go on", say=tag
            )
            return "far", client(tag).at((one, two, doomed)[number % 7 % 3]).send("far", wanted)

        with ThreadPoolExecutor(16) as threads:
            tasks = dict(zip(tags, threads.map(start, tags), strict=True))
        model.wait_for(250, 120)
        doomed.kill()
        agent.gateways.remove(doomed.url)
        for tag in tags[5::10]:
            client(tag).post("far", "tasks/cancel", {"id": tasks[tag][1]["id"]})
        ended = all_settled(one, store, client, tasks, 300)
        eventually(lambda: not model.active)
        [(ledger, reserved)] = rows(
            tmp_path, store, "SELECT sum(amount), sum(CASE WHEN state = 'reserved' THEN 1 ELSE 0 END) FROM charges"
        )
    bills = {tag: bill_for(model, tag) for tag in tags}
    exact = [tag for tag, task in ended.items() if not usage(task)["presumed_usd"]]
    print(
        Counter(map(ending, ended.values())), fates, f"{len(exact)} exact; ledger/bill {int(ledger) / model.bill:.2f}"
    )
    assert [tag for tag, task in ended.items() if not bills[tag] <= cost(task) <= from_usd(CAP)] == []
    assert [tag for tag in exact if cost(ended[tag]) != bills[tag]] == []
    assert (ledger, reserved) == (sum(map(cost, ended.values())), 0)
    assert Counter(map(ending, ended.values()))["failed", "cost_cap"] > 100
    assert len(exact) > 30 and len(disturbed) > 20 and min(fates.values()) > 5


def test_runs_whose_real_total_is_half_the_cap_all_complete(tmp_path, store, model, agent):
    sizes = {"messages": 350, "chat": 440, "responses": 1850}
    model.respond = lambda request: Say(words(sizes[request.api]))
    budget = {"money": {"budgets": [{"per": "all", "period": "day", "max_cost_usd": 60 * CAP}]}}
    with replicas(tmp_path, model, agent, 2, cap(CAP) | budget) as (one, two):
        agent.gateways, client = [one.url, two.url], Client(one.url, one.headers())
        tasks = {}
        for number in range(60):
            wanted = plan(
                api=APIS[number % 3], stream=number % 2 == 0, calls=2, parallel=2, say=(tag := f"run {number}")
            )
            tasks[tag] = "far", client.at((one, two)[number % 2]).send("far", wanted)
        ended = all_settled(one, store, lambda tag: client, tasks)
    assert set(map(ending, ended.values())) == {("completed", "done")}
    assert all(0.45 < cost(task) / from_usd(CAP) < 0.55 for task in ended.values())
    assert [tag for tag, task in ended.items() if cost(task) != bill_for(model, tag)] == []


def test_a_rolling_restart_under_load_fails_no_run_and_repeats_no_call(
    tmp_path, postgres_url, model, agent, monkeypatch
):
    def respond(request):
        slow = {"chunks": 10, "delay": 0.25}
        return (
            Use(("echo", {"message": "Hi"}), text="Let me see now", **slow)
            if len(request.texts) in (1, 3) and request.tools
            else Say(words(20), **slow)
        )

    monkeypatch.setenv("ISTHMUS_DATABASE", postgres_url)
    model.respond = respond
    cards = {"bot": claude_card(model, tools=["echo"]), "echo": python_card("echo")}
    with replicas(tmp_path, model, agent, 2, cards=cards) as (one, two), nginx(tmp_path / "nginx", one, two) as url:
        agent.gateways, client, tasks = [url], Client(url, one.headers()), {}
        for server in (one, two):
            for number in range(len(tasks), len(tasks) + 12):
                tag = f"run {number}"
                wanted = plan(api=APIS[number % 3], stream=number % 4 == 1, calls=3, max_tokens=100, say=tag)
                tasks[tag] = ("far", client.send("far", wanted)) if number % 2 else ("bot", client.send("bot", tag))
            eventually(lambda: model.active >= 10)
            assert server.stop() == 0
            server.start()
            time.sleep(1.5)  # nginx leaves out a replica that refused a connection for a moment.
        ended = all_settled(one, postgres_url, lambda tag: client, tasks)
    assert set(map(ending, ended.values())) == {("completed", "done")}
    assert (len(model.requests), agent.tally.errors) == (3 * 24, [])
    assert (sum(map(cost, ended.values())), {usage(task)["presumed_usd"] for task in ended.values()}) == (
        model.bill,
        {0},
    )


@pytest.mark.parametrize("enough", [True, False])
def test_on_sigterm_it_is_not_ready_at_once_and_calls_get_shutdown_seconds(tmp_path, model, agent, enough):
    hold = threading.Event()
    model.script(Say(words(30), hold=hold), Say(words(30), hold=hold))
    settings = None if enough else {"shutdown_seconds": 1}
    with replicas(tmp_path, model, agent, 1, settings=settings, cards={"bot": claude_card(model)}) as [server]:
        agent.gateways, agent.retries, client = [server.url], 0, Client(server.url, server.headers())
        tasks = {"bot": client.send("bot"), "far": client.send("far", plan(stream=True))}
        model.wait_for(2)
        server.process.terminate()

        def ready():
            with suppress(httpx2.TransportError):
                return client.visit("/readyz").is_success

        eventually(lambda: not ready())
        if enough:
            time.sleep(5)
            assert (server.process.poll(), model.active) == (None, 2)
            hold.set()
        assert server.process.wait(30) == 0
        server.start()
        ended = {name: client.settled(name, task) for name, task in tasks.items()}
    assert [bool(usage(task)["presumed_usd"]) for task in ended.values()] == [not enough] * 2
    if enough:
        assert (set(map(state, ended.values())), len(model.requests)) == ({"completed"}, 2)
        assert sum(map(cost, ended.values())) == model.bill
