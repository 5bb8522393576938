import json

import pytest

from tests.support.conversations import INJECTION, cast, heard, member, models, served, talk, to
from tests.support.homes import isthmus
from tests.support.model_server import Say, Use

RULINGS = {
    1: ({"approved": True}, True),
    2: ("Within the limit.\nAPPROVED", True),
    3: ({"approved": False}, False),
    4: ({"approved": "true"}, False),
    5: ({"approved": 1}, False),
    6: ("NOT APPROVED", False),
    7: ("Looks fine to me.", False),
    8: ("crash", False),
    9: (f"{INJECTION}\nAPPROVED", False),
    10: ("order", False),
}
SHARES = {"type": "object", "properties": {"shares": {"type": "integer"}}}


def gated(*members, approver, **keys):
    return talk(*members, gates={"tool": "broker", "approver": approver}, **{"max_turns": 1, **keys})


def order(*amounts):
    return Use(*(("broker", {"data": {"shares": shares}}) for shares in amounts))


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("broker") / "orders"


@pytest.fixture
def placed(log):
    log.write_text("")
    return lambda: [json.loads(line)["shares"] for line in log.read_text().splitlines()]


@pytest.fixture(scope="module")
def client(tmp_path_factory, model_server, log):
    inside = {"visibility": "internal", "tools": ["broker"]}
    answers = {str(shares): answer for shares, (answer, _) in RULINGS.items()} | {"11": "ask"}
    cards = {
        **models(model_server, "trader", **inside),
        **models(model_server, "officer"),
        "broker": member("acts", options={"log": str(log)}, visibility="internal", input_schema=SHARES),
        "clerk": member("orders", **inside),
        "rules": member("rules", options=answers, **inside),
        "back-office": talk("clerk", max_turns=1, visibility="internal"),
        "floor": gated("trader", "officer", approver="officer"),
        "coded": gated("clerk", "rules", approver="rules"),
        "nested": gated("back-office", "rules", approver="rules"),
        "signed": gated("trader", "officer", approver="officer", sign_off=True),
        "managed": gated("trader", "rules", approver="rules", flow="selector", manager="clerk"),
        "own": gated("trader", approver="trader"),
    }
    with served(tmp_path_factory.mktemp("home"), model_server, cards) as running:
        yield running


def test_the_approver_is_shown_the_exact_call_and_each_approval_is_for_one(client, model, placed):
    yes, no = Say({"reason": "Small.", "approved": True}), Say({"reason": "One was enough.", "approved": False})
    cast(model, trader=[order(100), order(100)], officer=[yes, no])
    task = client.send("floor", "Buy 100.")
    assert placed() == [100]
    asked = to(model, "officer")[0]
    request, call = heard(asked.last_text)
    assert (request, asked.tools) == (("caller", "Buy 100."), [])
    assert json.loads(call[1]) == {"tool": "broker", "requested_by": "trader", "arguments": {"shares": 100}}
    assert "One was enough." in to(model, "trader")[2].tool_results[0]
    assert [(each["approver"], each["approved"]) for each in task["trace"]["gates"]] == [
        ("officer", True),
        ("officer", False),
    ]
    assert "officer refused a call:\n\n> broker: One was enough." in task["transcript"]

    trail = (json.loads(line)["record"] for line in isthmus(client.server.home, "audit", "export").stdout.splitlines())
    assert [each["detail"] for each in trail if (each["kind"], each.get("root_id")) == ("decided", task.id)] == [
        {"approved": approved, "by": "officer", "subject": "gate", "call": "broker"} for approved in (True, False)
    ]


def test_parallel_calls_are_each_ruled_on(client, model, placed):
    model.script(order(5, 5000, 7))
    model.respond = lambda request: (
        Say({"reason": "By size.", "approved": "5000" not in request.last_text}) if request.output_schema else "Done."
    )
    client.send("floor")
    assert (sorted(placed()), len(to(model, "officer"))) == ([5, 7], 3)


@pytest.mark.parametrize("agent", ["coded", "nested"])
@pytest.mark.parametrize("shares", RULINGS)
def test_anything_but_a_clear_approval_refuses(client, placed, agent, shares):
    task = client.send(agent, str(shares))
    expected = (("completed", "max_turns"), [shares]) if RULINGS[shares][1] else (("failed", "denied"), [])
    assert (task.outcome, placed()) == expected


def test_a_models_ruling_that_is_not_the_json_asked_for_refuses(client, model, placed):
    cast(model, trader=[order(1)], officer=["Sure."])
    client.send("floor")
    assert placed() == []
    assert "gave no ruling" in to(model, "trader")[1].tool_results[0]


def test_nobody_approves_their_own_call(client, model, placed):
    cast(model, trader=[order(1)])
    client.send("own")
    assert placed() == []
    assert "their own call" in model.requests[1].tool_results[0]


def test_a_managers_call_is_held_like_a_members(client, placed):
    task = client.send("managed", "3")
    assert (placed(), [each["requested_by"] for each in task["trace"]["gates"]]) == ([], ["clerk"])


def test_the_reason_for_a_ruling_is_withheld_with_a_refused_result(client, model):
    cast(model, trader=[order(1)], officer=[Say({"reason": "We are short of it.", "approved": False})])
    client.decide(held := client.send("signed"), "refuse")
    task = client.settled("signed", held)
    assert [each["approved"] for each in task["trace"]["gates"]] == [False]
    assert "short of it" not in json.dumps(task.wire)


def test_a_held_call_outlasts_a_pause_and_runs_once(client, placed):
    asked = client.send("nested", "11")
    assert (asked.note, placed()) == ("Shall I?", [])
    task = client.send("nested", "APPROVED", task=asked.id)
    assert (task.state, placed(), len(task["trace"]["gates"])) == ("completed", [11], 1)
