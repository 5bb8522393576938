"""The operations commands with --url, and what each kind of token may do with them."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import httpx2
import pytest

from isthmus.gateway.policy.spend import Spend
from isthmus.gateway.service.spend_report import spend_csv
from tests.support.homes import Server, eventually, isthmus, python_card, write_home
from tests.support.postgres import free_port

CARDS = {
    "echo": python_card("echo", price_per_call_usd=0.25),
    "asker": python_card("asker"),
    "held": python_card("echo"),
}
POLICIES = {"held": {"match": {"agents": ["held"]}, "approval": {"when": "always"}}}
ADMIN, AUDITOR, FINANCE = ("root", "--admin"), ("audrey", "--role", "auditor"), ("fin", "--role", "finance")
LIMITED = ("half", "--admin", "--agents", "echo")
READS = {
    "tasks": "/operations/tasks",
    "spend": "/operations/spend",
    "audit": "/operations/audit",
    "verify": "/operations/audit/verify",
    "tokens": "/operations/tokens",
    "grants": "/operations/grants",
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(write_home(tmp_path_factory.mktemp("home"), CARDS, POLICIES)) as running:
        running.echoed = send(running, "alice", "echo", "Hello")
        send(running, "007", "echo", "Hello")
        yield running


def send(server, caller, agent, text, who=None):
    message = {"role": "ROLE_USER", "messageId": uuid4().hex, "parts": [{"text": text}]}
    headers = {**server.headers(*(who or [caller])), "A2A-Version": "1.0"}
    reply = httpx2.post(f"{server.url}/a2a/{agent}/rest/message:send", headers=headers, json={"message": message})
    return reply.json()["task"]["id"] if reply.is_success else reply


@pytest.fixture
def far(server, tmp_path):
    """Runs a command where there is no home."""

    def run(*arguments, who=ADMIN):
        return isthmus(tmp_path / "none", *arguments, "--url", server.url, env={"ISTHMUS_TOKEN": server.token(*who)})

    return run


def get(server, who, path, **query):
    return httpx2.get(server.url + path, params=query, headers=server.headers(*who))


def post(server, who, path, **body):
    return httpx2.post(server.url + path, json=body, headers=server.headers(*who))


@pytest.mark.parametrize("command", ["tasks list", "tasks show ID", "tasks show ID --json", "spend", "spend --csv"])
def test_a_command_prints_the_same_from_afar(server, far, command):
    words = command.replace("ID", server.echoed).split()
    there, here = far(*words), isthmus(server.home, *words)
    assert (there.returncode, there.stdout) == (0, here.stdout), there.stderr
    assert "echo" in there.stdout


def test_a_question_is_answered_and_a_run_canceled_from_afar(server, far):
    asked, other = (send(server, "alice", "asker", text) for text in ("One", "Two"))
    answered = far("tasks", "reply", asked, "blue")
    assert answered.returncode == 0 and "blue" in answered.stdout, answered.stderr
    assert "-- root, for the caller\n   blue" in far("tasks", "show", asked).stdout
    assert far("tasks", "cancel", other).stdout == f"Canceled {other}.\n"
    assert get(server, ["alice"], f"/operations/tasks/{other}").json()["note"] == "Canceled by root."


def test_a_request_is_decided_from_afar_in_the_tokens_name(server, far):
    task = send(server, "alice", "held", "Pay")
    [waiting] = json.loads(far("approvals", "list", "--json").stdout)
    assert far("approvals", "approve", waiting["id"], "--note", "Fine.").stdout == f"Approved, for task {task}.\n"
    eventually(lambda: get(server, ADMIN, f"/operations/tasks/{task}").json()["state"] == "completed")
    records = [json.loads(line)["record"] for line in far("audit", "export", who=AUDITOR).stdout.splitlines()]
    assert [each["detail"]["by"] for each in records if each["kind"] == "decided"] == ["root"]
    assert "The chain holds" in far("audit", "verify", who=AUDITOR).stdout


def test_a_token_is_made_and_revoked_from_afar_and_both_are_audited(server, far):
    secret = far("token", "create", "ivy", "--group", "interns", "--expires", "1d").stdout.strip()
    assert httpx2.get(f"{server.url}/approvals", headers={"Authorization": f"Bearer {secret}"}).is_success
    assert "interns" in far("token", "list").stdout
    assert "(ivy)" in far("token", "revoke", "ivy").stdout
    assert httpx2.get(f"{server.url}/approvals", headers={"Authorization": f"Bearer {secret}"}).status_code == 401
    trail = get(server, AUDITOR, "/operations/audit").text
    records = [json.loads(line)["record"] for line in trail.splitlines()]
    about_ivy = [(each["kind"], each["detail"]["by"]) for each in records if each.get("caller") == "ivy"]
    assert about_ivy == [("token_created", "root"), ("revoked", "root")] and secret not in trail


@pytest.mark.parametrize(
    ("who", "refused", "runs_of", "spend_of"),
    [
        (ADMIN, set(), {"alice", "007"}, {"alice", "007"}),
        (AUDITOR, {"tokens", "grants"}, {"alice", "007"}, set()),
        (FINANCE, {"audit", "verify", "tokens", "grants"}, set(), {"alice", "007"}),
        (LIMITED, {"audit", "verify", "tokens", "grants"}, {"alice", "007"}, {"alice", "007"}),
        (("alice",), {"audit", "verify", "tokens", "grants"}, {"alice"}, {"alice"}),
    ],
)
def test_each_token_reads_its_share(server, who, refused, runs_of, spend_of):
    answers = {name: get(server, who, path) for name, path in READS.items()}
    assert {name: each.status_code for name, each in answers.items() if not each.is_success} == dict.fromkeys(
        refused, 403
    )
    assert {task["caller"] for task in answers["tasks"].json()["tasks"]} == runs_of
    assert {row["caller"] for row in answers["spend"].json()["rows"]} == spend_of
    assert get(server, who, f"/operations/tasks/{server.echoed}").is_success == bool(runs_of)


@pytest.mark.parametrize("who", [AUDITOR, FINANCE, ("alice", "--role", "auditor")])
def test_a_role_changes_nothing(server, who):
    asked, held = send(server, "alice", "asker", f"Ask {who}"), send(server, "alice", "held", f"Pay {who}")
    approval = get(server, ADMIN, f"/operations/tasks/{held}").json()["approval_id"]
    for attempt in (
        send(server, None, "echo", "Hello", who),
        post(server, who, f"/operations/tasks/{asked}/reply", parts=[{"type": "text", "text": "blue"}]),
        post(server, who, f"/operations/tasks/{asked}/cancel"),
        post(server, who, f"/approvals/{approval}/approve"),
        post(server, who, "/operations/tokens", name="eve"),
        post(server, who, "/operations/tokens/revoke", which="alice"),
    ):
        assert attempt.status_code == 403 and "only reads" in attempt.text
    for task in (asked, held):
        assert post(server, ADMIN, f"/operations/tasks/{task}/cancel").is_success


def test_nobody_makes_a_token_wider_than_their_own(server):
    for who in (LIMITED, ("alice",)):
        assert post(server, who, "/operations/tokens", name="eve", admin=True).status_code == 403
    mixed = post(server, ADMIN, "/operations/tokens", name="eve", role="auditor", admin=True)
    assert mixed.status_code == 400 and "only reads" in mixed.text


def test_runs_are_found_by_day(server):
    today = datetime.now(UTC).date()
    earlier, later = today - timedelta(2), today + timedelta(2)

    def found(**days):
        return bool(get(server, ADMIN, "/operations/tasks", **days).json()["tasks"])

    assert found(since=earlier, until=later) and not found(since=later) and not found(until=earlier)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"since": "yesterday"}, "since"),
        ({"since": "2026-02-01", "until": "2026-01-01"}, "later than"),
        ({"limit": "0"}, "limit"),
        ({"serach": "x"}, "serach"),
    ],
)
def test_a_bad_query_names_its_cause(server, query, cause):
    refused = get(server, ADMIN, "/operations/tasks", **query)
    assert refused.status_code == 400 and cause in refused.text


def test_a_failure_from_afar_names_its_cause(server, far, tmp_path):
    refused = far("token", "list", who=("alice",))
    assert refused.returncode == 2 and "needs an admin's token" in refused.stderr
    for url, token, cause in [
        (server.url, "", "needs a token in ISTHMUS_TOKEN"),
        (f"{server.url}/elsewhere", server.token(), "Check --url"),
        (f"http://127.0.0.1:{free_port()}", server.token(), "127.0.0.1"),
    ]:
        failed = isthmus(tmp_path, "spend", "--url", url, env={"ISTHMUS_TOKEN": token})
        assert failed.returncode and cause in failed.stderr and "Traceback" not in failed.stderr


def test_spend_is_a_heading_and_rows(far):
    rows = list(csv.DictReader(io.StringIO(far("spend", "--csv", "--by", "caller,agent", who=FINANCE).stdout)))
    assert list(rows[0])[:3] == ["caller", "agent", "calls"]
    assert [(row["caller"], float(row["cost_usd"])) for row in rows] == [("'007", 0.25), ("alice", 0.25)]


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *((name, f"'{name}") for name in ("=1+1", "+cmd", "@x", "-2", "1e5", "0012", "1-2", "mar-1", "TRUE", "12:30")),
        *((name, name) for name in ("ana", "marco", "may", "1st-line", 'a,"b"', "陈")),
        ("a;=1", "a;'=1"),
    ],
)
def test_a_name_stays_text_in_a_spreadsheet(name, cell):
    written = spend_csv([Spend("2026-01-02", name, name, name, 1, 5, 2, 3)], ["day", "caller", "agent", "model"])
    assert list(csv.reader(io.StringIO(written.decode())))[1][:5] == ["2026-01-02", cell, cell, cell, "1"]
