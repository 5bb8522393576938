"""Remote agents that call models by themselves, judged by the model server's bill."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from isthmus.gateway.money import from_usd
from tests.support.homes import Server, eventually, isthmus, python_card
from tests.support.metered import APIS, MeteredAgent, bill_for, cap, cost, ending, metered, plan, usage
from tests.support.model_server import Say, words
from tests.support.replicas import Client, answer, reason, state

each_mode = pytest.mark.parametrize("mode", ["serial", "tagged"])
DEAR = {"api": "messages", "max_tokens": 600}


def wordy(request):
    return Say(words(500))


def decide(server, task, verb):
    done = isthmus(server.home, "approvals", verb, task["metadata"]["approval_id"])
    assert done.returncode == 0, done.stderr
    return server.client.settled("far", task)


@each_mode
def test_a_run_costs_its_bill_and_a_loop_stops_at_the_cap_whatever_it_then_says(tmp_path, model, agent, mode):
    model.respond = wordy
    with metered(tmp_path, model, agent, mode, cap(0.05)) as server:
        for api in APIS:
            task = server.client.send("far", plan(api=api, calls=2, max_tokens=600, say=api), wait=True)
            assert (ending(task), cost(task)) == (("completed", "done"), bill_for(model, api))
            assert (usage(task)["unmetered"], usage(task)["presumed_usd"]) == (False, 0)
        for way in ("fail", "apologise", "go on"):
            task = server.client.send("far", plan(**DEAR, calls=None, on_error=way, say=way), wait=True)
            assert ending(task) == ("failed", "cost_cap")
            assert from_usd(0.04) < cost(task) == bill_for(model, way) <= from_usd(0.05)
            assert "of this run's $0.05 is left (policies/default.yaml" in reason(task)
            assert words(500) in task["artifacts"][0]["parts"][0]["text"]
        eventually(lambda: agent.tally.canceled and not agent.tally.active)
    assert {error.status_code for error in agent.tally.errors} == {402}


def test_a_polled_agents_work_so_far_is_fetched_before_it_is_stopped(tmp_path, model):
    model.respond = lambda request: Say(f"{words(500)} {len(model.requests)}", delay=0.05)
    with MeteredAgent(streaming=False) as agent, metered(tmp_path, model, agent, "tagged", cap(0.02)) as server:
        task = server.client.send("far", plan(**DEAR, calls=None), wait=True)
    assert ending(task) == ("failed", "cost_cap")
    assert f"{words(500)} {len(model.requests) - 1}" in task["artifacts"][0]["parts"][0]["text"]


@pytest.mark.parametrize("admitted", [True, False])
def test_an_answer_that_the_cap_cut_short_does_not_pass_for_a_whole_one(tmp_path, model, agent, admitted):
    model.respond = lambda request: Say(words(4000 if admitted else request.max_tokens))
    with metered(tmp_path, model, agent, "tagged", cap(0.02)) as server:
        task = server.client.send("far", plan(max_tokens=8000), wait=True)
    assert (ending(task), cost(task)) == (("failed", "cost_cap"), model.bill)
    assert words(1000) in task["artifacts"][0]["parts"][0]["text"]


@pytest.mark.parametrize(
    ("policy", "stop_reason", "calls"),
    [
        ({"budgets": [{"per": "agent", "period": "day", "max_cost_usd": 0.022}]}, "budget", range(3, 5)),
        ({"run": {"max_turns": 3}}, "run_limit", [3]),
        ({"run": {"max_total_tokens": 4000}}, "run_limit", range(3, 8)),
    ],
)
def test_every_limit_and_budget_holds_also_for_a_child(tmp_path, model, agent, policy, stop_reason, calls):
    model.respond = wordy
    boss = {"boss": python_card("delegator", tools=["far"], options={"to": "far"})}
    with metered(tmp_path, model, agent, "tagged", {"default": policy}, cards=boss) as server:
        task = server.client.send("boss", plan(**DEAR, calls=None), wait=True)
    assert (ending(task), cost(task)) == (("failed", stop_reason), model.bill)
    assert len(model.requests) in calls


@each_mode
@pytest.mark.parametrize("at_end", [False, True], ids=["task", "message"])
def test_under_ask_the_call_waits_for_an_approver(tmp_path, model, agent, mode, at_end):
    model.respond = wordy
    with metered(tmp_path, model, agent, mode, cap(0.03, on_limit="ask")) as server:
        task = server.client.send("far", plan(**DEAR, calls=12, at_end=at_end, say="yes"), wait=True)
        approvals = 0
        while state(task) == "input-required":
            assert bill_for(model, "yes") <= from_usd(0.03) * (approvals := approvals + 1)
            task = decide(server, task, "approve")
        assert (ending(task), cost(task), approvals) == (("completed", "done"), model.bill, 2)
        assert (len(model.requests), agent.tally.errors) == (12, [])

        task = server.client.send("far", plan(**DEAR, calls=12, at_end=at_end, on_error="apologise"), wait=True)
        assert ending(decide(server, task, "refuse")) == ("failed", "cost_cap")
        assert eventually(lambda: agent.tally.errors or agent.tally.canceled)
    assert bill_for(model, "Hello") <= from_usd(0.03)


def test_a_serial_agent_gets_one_task_at_a_time_from_all_replicas(tmp_path, store, model, agent):
    model.respond = lambda request: Say(words(int(request.last_text)), delay=0.01)
    with metered(tmp_path, model, agent, "serial") as one, Server(tmp_path, env=one.env) as two:
        agent.gateways.append(two.url)
        clients = [Client(server.url, one.headers(name)) for server in (one, two) for name in ("ann", "bob")]

        def run(number):
            return clients[number % 4].send("far", plan(calls=2, parallel=2, say=str(number + 10)), wait=True)

        with ThreadPoolExecutor(8) as threads:
            tasks = list(threads.map(run, range(8)))
    assert agent.tally.peak == 1
    assert [cost(task) for task in tasks] == [bill_for(model, str(number + 10)) for number in range(8)]


def test_a_serial_task_that_waits_for_an_answer_holds_up_no_other(tmp_path, model, agent):
    with metered(tmp_path, model, agent, "serial") as server:
        asking = server.client.send("far", plan(ask=True, say="first"), wait=True)
        assert state(asking) == "input-required"
        assert answer(server.client.send("far", plan(say="second"), wait=True))
        done = server.client.send("far", "Yes", task=asking, wait=True)
    assert (state(done), cost(done), len(model.requests)) == ("completed", bill_for(model, "first"), 3)


def test_an_agent_that_works_on_after_a_cancel_spends_nothing_of_the_next_callers(tmp_path, model, agent):
    hold = threading.Event()
    model.script(Say(hold=hold))
    with metered(tmp_path, model, agent, "serial") as server:
        first = server.client.send("far", plan(calls=None, deaf=4, say="ann"))
        model.wait_for(1)
        bob = Client(server.url, server.headers("bob"))
        skipped, second = bob.send("far", plan(say="never")), bob.send("far", plan(calls=3, say="bob"))
        eventually(lambda: "Waiting for its turn" in str(bob.get("far", second)["status"]))
        bob.cancel("far", skipped)
        server.client.cancel("far", first)
        second = bob.settled("far", second)
        hold.set()
    assert [request.last_text for request in model.requests] == ["ann", "bob", "bob", "bob"]
    assert (state(second), cost(second)) == ("completed", bill_for(model, "bob"))
    assert {error.status_code for error in agent.tally.errors} == {403}


def test_a_run_of_the_command_line_is_metered_by_the_server(tmp_path, model, agent):
    with metered(tmp_path, model, agent, "tagged") as server:
        done = isthmus(tmp_path, "run", "far", plan(api="chat", calls=3, stream=True), "--json", env=server.env)
    assert done.returncode == 0, done.stderr
    assert from_usd(json.loads(done.stdout)["cost_usd"]) == model.bill > 0


def test_another_members_question_waits_for_a_metered_agent_and_then_holds_up_nobody(tmp_path, model, agent):
    model.respond = lambda request: Say("An answer.", delay=0.1)
    panel = {"kind": "conversation", "description": "A panel.", "flow": "panel", "members": ["far", "asker"]}
    cards = {
        "panel": panel | {"aggregator": "echo"},
        "echo": python_card("echo"),
        "asker": python_card("late_asker", options={"mark": str(tmp_path / "go")}),
    }
    with metered(tmp_path, model, agent, "serial", cards=cards) as server:
        task = server.client.send("panel", plan(calls=3))
        model.wait_for(1)
        (tmp_path / "go").touch()
        assert (state(server.client.settled("panel", task)), len(model.requests)) == ("input-required", 3)
        assert state(Client(server.url, server.headers("bob")).send("far", plan(), wait=True)) == "completed"
        assert state(server.client.send("panel", "Ada", task=task, wait=True)) == "completed"


def test_a_restart_does_not_make_a_cut_answer_whole(tmp_path, model, agent):
    model.script(Say(words(4000)))
    with metered(tmp_path, model, agent, "tagged", cap(0.02)) as server:
        asked = server.client.send("far", plan(max_tokens=8000, ask="only"), wait=True)
        server.stop()
        server.start()
        assert ending(server.client.send("far", "Yes", task=asked, wait=True)) == ("failed", "cost_cap")
    assert len(model.requests) == 1
