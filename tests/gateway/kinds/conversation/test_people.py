"""Questions, interjections, sign-off, follow-ups, memory, cancelling and restarts."""

import json
import threading
from pathlib import Path

import pytest

from tests.support.conversations import cast, heard, keyword, models, served, talk, to, who
from tests.support.homes import eventually, python_card
from tests.support.model_server import Fail, Hang, Say, Use
from tests.support.remotes import Remote

APPROVAL = keyword("APPROVED", "bob")
ASK = Use(("task_ask_caller", {"question": "Which horizon?"}))


@pytest.fixture(scope="module")
def remote():
    with Remote("1.0") as running:
        yield running


@pytest.fixture(scope="module")
def client(tmp_path_factory, model_server, remote):
    cards = {
        **models(model_server, "ann", "bob", "boss"),
        **models(model_server, "diarist", memory=True),
        "waiter": python_card("waiter"),
        "far": remote.card(),
        "pair": talk("ann", "bob", max_turns=4, stop=APPROVAL, scratchpad=True),
        "panel": talk("ann", "bob", flow="panel", aggregator="boss"),
        "mixed": talk("ann", "waiter", "far", flow="panel", aggregator="boss"),
        "ends-in-code": talk("waiter", flow="pipeline"),
        "signed": talk("ann", "bob", stop=APPROVAL, sign_off=True),
        "journal": talk("diarist", max_turns=1),
    }
    policies = {"signers": {"match": {"agents": ["signed"]}, "approval": {"when": "never", "by": ["risk"]}}}
    with served(tmp_path_factory.mktemp("home"), model_server, cards, policies, {"lease_seconds": 3}) as running:
        yield running


def test_a_question_pauses_everything_and_its_answer_goes_to_that_member(client, model):
    write = Use(("task_scratchpad_write", {"title": "Open", "text": "horizon"}))
    cast(model, bob=[write, ASK])
    asked = client.send("pair")
    assert (asked.state, asked.note, len(model.requests)) == ("input-required", "Which horizon?", 3)

    task = client.send("pair", "Two years.", task=asked.id)
    assert (task.speakers, len(model.requests)) == (["ann", "bob"] * 2, 6)
    _, _, answered, later = to(model, "bob")
    assert heard(answered.tool_results[0]) == [("caller", "Two years.")]
    assert heard(later.texts[0])[-2:] == [("bob", "Which horizon?"), ("caller", "Two years.")]
    assert "Two years." not in json.dumps(to(model, "ann")[-1].body)
    assert "The caller answered:\n\n> Two years." in task["transcript"]
    assert task["scratchpad"] == "## bob: Open\n\n> horizon"


def test_each_member_of_a_panel_gets_the_answer_to_its_own_question(client, model):
    cast(model, **{name: [Use(("task_ask_caller", {"question": f"{name}?"}))] for name in ("ann", "bob")})
    task = client.send("panel")
    for _ in range(2):
        task = client.send("panel", f"For {task.note[:-1]}.", task=task.id)
    assert (task.outcome, len(model.requests)) == (("completed", "done"), 5)
    for name in ("ann", "bob"):
        assert heard(to(model, name)[1].tool_results[0]) == [("caller", f"For {name}.")]


def interject(client, model, agent, release, at):
    task = client.send(agent, wait=False)
    model.wait_for(at)
    client.send(agent, "Mind the debt.", task=task.id, wait=False)
    release.set()
    return client.settled(agent, task)


def test_a_message_joins_at_the_next_turn(client, model):
    cast(model, ann=[Say("Buy.", hold=(release := threading.Event()))])
    task = interject(client, model, "pair", release, 1)
    assert heard(model.requests[1].last_text)[1:] == [("ann", "Buy."), ("caller", "Mind the debt.")]
    assert heard(model.requests[2].last_text)[0] == ("caller", "Mind the debt.")
    assert "## caller\n\n> Mind the debt.\n\n## 2. bob" in task["transcript"]


def test_a_message_during_the_verdict_reopens_the_conversation(client, model):
    cast(model, bob=[Say("APPROVED", hold=(release := threading.Event()))])
    task = interject(client, model, "pair", release, 2)
    assert heard(model.requests[2].last_text)[-1] == ("caller", "Mind the debt.")
    assert task.outcome == ("completed", "max_turns")
    assert "Nobody approved since your last message" in task["answer"]


def test_a_message_that_no_turn_is_left_for_is_kept_and_said_to_be_unread(client, model):
    cast(model, bob=["No.", Say("APPROVED", hold=(release := threading.Event()))])
    task = interject(client, model, "pair", release, 4)
    assert (task.outcome, "came too late" in task["answer"]) == (("completed", "keyword"), True)
    client.send("pair", "Well?", context=task.context)
    assert heard(model.requests[4].last_text)[-2:] == [("caller", "Mind the debt."), ("caller", "Well?")]


def test_a_late_message_does_not_run_a_function_twice(client, tmp_path):
    task = client.send("ends-in-code", str(gate := tmp_path / "gate"), wait=False)
    eventually(Path(f"{gate}.started").exists)
    client.send("ends-in-code", "Mind the debt.", task=task.id, wait=False)
    gate.touch()
    task = client.settled("ends-in-code", task)
    assert (task.speakers, "came too late" in task["answer"]) == (["waiter"], True)


def test_a_follow_up_continues_with_the_history_for_its_own_caller_only(client, model):
    cast(model, ann=["Buy."], bob=["APPROVED"] * 3)
    first = client.send("pair")
    task = client.send("pair", "And the bonds?", context=first.context)
    again = to(model, "ann")[1]
    assert again.texts[:2] == [model.requests[0].texts[0], "Buy."]
    assert heard(again.last_text) == [("bob", "APPROVED"), ("caller", "And the bonds?")]
    assert again.usage.cache_read == model.requests[0].usage.prompt
    assert task["answer"].endswith("after 2 turns.\n\nann remark 2")

    client.send("pair", "Mine.", context=first.context, caller="eve")
    assert len(to(model, "ann")[2].messages) == 1


def test_a_sign_off_holds_the_result_for_an_approver(client, model):
    cast(model, ann=["Buy at 10."], bob=["APPROVED"])
    events = client.stream("signed")
    held = client.get("signed", events[0].task)
    assert (held.state, held.metadata["waiting_for"], held.speakers) == ("input-required", "approval", ["ann", "bob"])
    assert "Buy at 10." not in str([events, held.wire])
    assert client.decide(held, "approve", "alice").status_code in (403, 404)

    signer = ("rita", "--group", "risk")
    [request] = client.approvals(*signer).json()["approvals"]
    assert client.decide(held, "approve", *signer).status_code == 200
    task = client.settled("signed", held)
    assert (task.outcome, len(model.requests)) == (("completed", "keyword"), 2)
    assert (task["answer"].endswith("Buy at 10."), task.note) == (True, "Signed off by rita.")
    assert [part["text"] for part in request["parts"]] == [task["answer"], f"# The transcript\n\n{task['transcript']}"]


def test_a_result_that_is_refused_or_unfinished_is_never_released(client, model):
    cast(model, ann=["Buy at 10."] * 2, bob=["APPROVED", Fail(400)])
    held = client.send("signed")
    client.decide(held, "refuse", note="Too bold.")
    refused, broken = client.settled("signed", held), client.send("signed")
    assert (refused.outcome, broken.outcome) == (("failed", "denied"), ("failed", "error"))
    assert "Too bold." in refused.note
    for task in (refused, broken):
        assert (list(task.artifacts), "Buy at 10." in json.dumps(task.wire)) == (["trace"], False)


def test_memory_lasts_across_runs_and_is_kept_apart_for_each_caller(client, model):
    def remember(text):
        return Use(("task_remember", {"title": "Horizon", "text": text}))

    model.script(remember("two years"), "Noted.", "Hello.", "Hello.", remember(""), "Forgotten.")
    client.send("journal")
    client.send("diarist")
    client.send("diarist", "Mine.", caller="eve")
    client.send("journal")
    client.send("journal")
    remembered = [("memory", "Horizon: two years") in heard(request.texts[0]) for request in model.requests]
    assert remembered == [False, False, True, False, True, True, False]


def test_cancel_stops_every_child(client, model, remote, tmp_path):
    model.script(Hang())
    # The function takes the whole message for its path, and the remote agent only the order in it.
    far = tmp_path / "far"
    near = f"{tmp_path}/do:wait({far})"
    Path(near).parent.mkdir(parents=True)
    task = client.send("mixed", near, wait=False)
    request = model.wait_for(1)
    eventually(lambda: all(Path(f"{path}.started").exists() for path in (near, far)))
    client.cancel("mixed", task)
    eventually(lambda: request.abandoned and all(Path(f"{path}.canceled").exists() for path in (near, far)))
    assert (client.get("mixed", task).outcome, len(model.requests)) == (("canceled", "canceled"), 1)


def test_a_restart_repeats_no_finished_turn(client, model):
    write = Use(("task_scratchpad_write", {"title": "Price", "text": "10"}))
    cast(model, ann=[write, "Buy.", Hang(), "Buy less."], bob=["Too much.", "APPROVED"])
    task = client.send("pair", wait=False)
    cut = model.wait_for(4)
    client.server.kill()
    client.server.start()
    task = client.settled("pair", task)
    assert (task.outcome, task.speakers) == (("completed", "keyword"), ["ann", "bob"] * 2)
    assert [who(request) for request in model.requests] == ["ann", "ann", "bob", "ann", "ann", "bob"]
    assert model.requests[4].body == cut.body
    assert task["scratchpad"] == "## ann: Price\n\n> 10"
