"""The starter conversations, and those in the docs, as they are written."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.conversations import heard, served
from tests.support.homes import isthmus
from tests.support.model_server import Say, Use, words

ROOT = Path(__file__).parents[4]
CODE = "Version 1.2 adds this:\n```js\nfunction add(a, b) { console.log(a); return a + b; }\n```"
THINKING = 1500
"""Tokens of thinking in each turn of a usual run: an assumption, and a generous one at the starters' effort."""


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    return tmp_path_factory.mktemp("tools") / "calls"


@pytest.fixture
def called(calls):
    calls.write_text("")
    return lambda: [json.loads(line) for line in calls.read_text().splitlines()]


@pytest.fixture(scope="module")
def client(tmp_path_factory, model_server, calls):
    home = tmp_path_factory.mktemp("home")
    for folder in ("cards", "policies"):
        shutil.copytree(ROOT / folder, home / folder)
    command = json.dumps([sys.executable, "-P", str(ROOT / "tests/support/desk_tools.py"), str(calls)])
    for name, text in re.findall(r"```yaml\n# (\S+)\n(.*?)```", (ROOT / "docs/recipes.md").read_text("utf-8"), re.S):
        (home / name).write_text(re.sub(r"(?m)^url: .*", lambda _: f"command: {command}", text), "utf-8")
    for card in (home / "cards").iterdir():
        if "kind: claude" in (text := card.read_text("utf-8")):
            card.write_text(f"base_url: {model_server.url}\napi_key_env: TEST_MODEL_KEY\n{text}", "utf-8")
    with served(home, model_server) as running:
        yield running


def speaker(request):
    return re.search(r'You are "([\w-]+)"', request.system)[1]


def usual(model, ending=""):
    """Turns as long as the prompts allow, after long thought."""

    def respond(request):
        number = len(model.requests)
        text = words(600 if speaker(request) == "analyst" else 400, "abcdefghij"[number] * 4)
        return Say(text + ending * (number == 8), thinking=words(THINKING))

    model.respond = respond


def test_they_pass_check_without_a_warning(client):
    checked = isthmus(client.server.home, "check", env=client.server.env)
    assert (checked.returncode, "warning" in checked.stdout + checked.stderr) == (0, False)


def test_thesis_review_takes_all_its_turns_inside_the_cap(client, model):
    usual(model, "\nAPPROVED")
    task = client.send("thesis-review", words(1000))
    assert task.outcome == ("completed", "keyword")
    assert [request.model for request in model.requests] == ["claude-opus-5-6", "claude-sonnet-5-6"] * 4
    assert [request.max_tokens for request in model.requests] == [4096, 3072] * 4
    assert model.bill < 320_000_000


def test_committee(client, model):
    usual(model)
    task = client.send("committee", words(1000))
    assert task.outcome == ("completed", "done")
    reviews = [sender for sender, _ in heard(model.requests[-1].last_text)]
    assert reviews == ["caller", "risk-reviewer", "compliance-reviewer", "quant-reviewer"]
    assert model.bill < 120_000_000


def test_release_notes(client, model):
    usual(model)
    task = client.send("release-notes", CODE)
    assert task.outcome == ("completed", "done")
    request, review, *_ = heard(model.requests[0].last_text)
    assert (request, review[0], "console.log" in review[1]) == (("caller", CODE), "code-review", True)
    assert model.bill < 40_000_000


def test_bull_and_bear(client, model):
    for name, line in (("bull", "Cheap."), ("bear", "Dear."), ("referee", "The bear has it.\nFINAL")):
        model.script(Say({"next": name}), line)
    task = client.send("debate", "Acme at 40?")
    assert [speaker(request) for request in model.requests[1::2]] == ["bull", "bear", "referee"]
    assert task["answer"] == "referee gave the verdict FINAL after 3 turns.\n\nThe bear has it.\nFINAL"


def test_a_reviewer_that_checks_facts(client, model, called):
    search = Use(("filings__search", {"query": "revenue"}))
    model.script("Revenue was 950 million.", search, "It was 912.", "Revenue was 912 million.", "APPROVED")
    task = client.send("checked-thesis")
    assert (task.outcome, called()) == (("completed", "keyword"), [{"query": "revenue"}])
    assert ["page 41" in json.dumps(request.body) for request in model.requests] == [False, False, True, False, False]


def test_trader_and_compliance(client, model, called):
    for shares in (5000, 1000):
        order = Use(("broker__place_order", {"symbol": "ACME", "shares": shares}))
        model.script(order, Say({"reason": "The limit is 1,000.", "approved": shares == 1000}))
    model.script("Bought 1,000.\nDONE")
    task = client.send("trading-desk", "Buy up to 5,000 ACME.")
    assert (task.outcome, called()) == (("completed", "keyword"), [{"symbol": "ACME", "shares": 1000}])
    assert '"tool":"broker.place_order"' in model.requests[1].last_text


def test_review_document_deploy(client, model, called):
    release = {"version": "1.2", "notes": "Adds add."}
    model.script("Adds add.", Use(("deployer__deploy", release)), "Deployed 1.2.")
    held = client.send("ship", CODE)
    assert (held.metadata["waiting_for"], called()) == ("approval", [])
    client.decide(held, "approve", "rita", "--group", "release-managers")
    assert (client.settled("ship", held).outcome, called()) == (("completed", "done"), [release])
