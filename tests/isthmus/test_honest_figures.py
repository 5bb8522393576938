"""Wherever a cost is shown, so is what it leaves out and what was presumed."""

import json

import httpx2
import pytest

from tests.support.homes import Server, claude_card, isthmus, python_card, write_home
from tests.support.mcp_clients import connected
from tests.support.metered import ending, usage
from tests.support.model_server import Cut
from tests.support.remotes import Remote
from tests.support.replicas import Client, reason


@pytest.fixture(scope="module")
def server(tmp_path_factory, model_server):
    with Remote() as remote:
        cards = {
            "blind": remote.card(),
            "priced": remote.card(price_per_call_usd=0),
            "seen": remote.card(metered="tagged"),
            "boss": python_card("delegator", tools=["blind"], options={"to": "blind"}),
            "bot": claude_card(model_server),
        }
        strict = {"match": {"callers": ["carol"], "agents": ["blind", "priced", "seen", "boss"]}}
        home = write_home(tmp_path_factory.mktemp("home"), cards, {"strict": strict | {"run": {"unmetered": "deny"}}})
        with Server(home, env={"TEST_MODEL_KEY": model_server.key}) as running:
            running.remote = remote
            yield running


@pytest.fixture(scope="module")
def tasks(server, model_server):
    model_server.script(Cut())
    client = Client(server.url, server.headers())
    return {name: client.send(name, "echo", wait=True) for name in ("blind", "priced", "seen", "boss", "bot")}


def said(server, *arguments):
    done = isthmus(server.home, *arguments, env=server.env)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_in_a_receipt(server, tasks):
    for name, task in tasks.items():
        receipt = httpx2.get(f"{server.url}/operations/tasks/{task['id']}/receipt", headers=server.headers()).json()
        assert receipt["usage"] == usage(task)
        assert any(charge["presumed"] for charge in receipt["charges"]) == (name == "bot")


def test_over_a2a(tasks):
    assert [name for name, task in tasks.items() if usage(task)["unmetered"]] == ["blind", "boss"]
    assert [name for name, task in tasks.items() if usage(task)["presumed_usd"]] == ["bot"]
    assert usage(tasks["bot"])["presumed_usd"] < usage(tasks["bot"])["cost_usd"]


@pytest.mark.anyio
async def test_over_mcp(server, tasks):
    async with connected(server, "http", "2026") as client:
        results = {name: await client.call_tool("task_wait", {"task_id": task["id"]}) for name, task in tasks.items()}
        listed = await client.call_tool("task_list", {})
    for name, result in results.items():
        shown, text = result.structured_content, result.content[-1].text
        assert (shown["unmetered"], shown["presumed_usd"]) == (
            usage(tasks[name])["unmetered"],
            usage(tasks[name])["presumed_usd"],
        )
        assert ("unmetered" in text, "presumed_usd" in text) == (name in ("blind", "boss"), name == "bot")
    assert listed.content[0].text.count("unmetered") == 2


def test_on_the_command_line(server, tasks):
    assert "$0.00 (plus unmetered spend)" in said(server, "run", "boss", "echo")
    assert " presumed)" in said(server, "tasks", "show", tasks["bot"]["id"])
    listed = said(server, "tasks", "list", "--caller", "alice")
    assert (listed.count("plus unmetered spend"), listed.count(" presumed)")) == (2, 1)


def test_in_spend(server, tasks):
    report = json.loads(said(server, "spend", "--by", "agent", "--json"))
    rows = {row["agent"]: (row.get("unmetered", False), row.get("presumed_usd", 0)) for row in report["rows"]}
    assert rows == {"blind": (True, 0), "bot": (False, usage(tasks["bot"])["presumed_usd"])}
    assert (report["total"]["unmetered"], report["total"]["presumed_usd"]) == (True, rows["bot"][1])
    assert "presumed, plus unmetered spend)" in said(server, "spend")


def test_in_the_console(server, tasks):
    client = Client(server.url, server.headers())
    pages = {name: client.visit(f"/console/runs/{task['id']}").text for name, task in tasks.items()}
    assert [name for name, page in pages.items() if "Part of this run was unmetered" in page] == ["blind", "boss"]
    assert [name for name, page in pages.items() if "of this is presumed" in page] == ["bot"]
    assert "what unmetered agents spent: <bdi>blind</bdi>" in client.visit("/console/spend").text
    for path in ("/console", "/console/spend"):
        assert " presumed</span>" in client.visit(path).text


def test_check_and_explain_name_what_the_cap_cannot_see(server):
    advice = 'The cap cannot see what "blind" spends. Set "metered"'
    checked = said(server, "check")
    assert (f"cards/blind.yaml: {advice}" in checked, checked.count("cannot see")) == (True, 1)
    assert list(json.loads(said(server, "check", "--json"))["unmetered"]) == ["blind"]
    assert advice in said(server, "explain", "boss")
    assert "cannot see" not in said(server, "explain", "seen")
    assert json.loads(said(server, "explain", "blind", "--caller", "carol", "--json"))[0]["value"] == "denied"


def test_a_policy_can_refuse_it_at_any_depth(server):
    carol, before = Client(server.url, server.headers("carol")), len(server.remote.requests("send"))
    for name in ("blind", "boss"):
        task = carol.send(name, "echo", wait=True)
        assert (ending(task)[1], usage(task)["unmetered"]) == ("denied", False)
        assert "policies/strict.yaml" in reason(task) and '"metered"' in reason(task)
    assert len(server.remote.requests("send")) == before
    assert {ending(carol.send(name, "echo", wait=True)) for name in ("priced", "seen")} == {("completed", "done")}
