"""The commands, each run as its own process."""

import csv
import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import httpx2
import pytest

from tests.support.homes import ISTHMUS, Server, eventually, isthmus, python_card, write_home

CARDS = {name: python_card(name) for name in ("echo", "asker", "counter", "failer", "waiter")}
CARDS |= {"held": python_card("echo", price_per_call_usd=0.25), "inner": python_card("echo", visibility="internal")}
CARDS |= {"pair": {"kind": "conversation", "description": "Two.", "members": ["counter", "echo"], "max_turns": 2}}
POLICIES = {"hold": {"match": {"agents": ["held"]}, "approval": {"when": "always", "by": ["risk"]}}}
POLICIES["hold"]["budgets"] = [{"per": "caller", "period": "month", "max_cost_usd": 5}]


@pytest.fixture
def home(tmp_path):
    return write_home(tmp_path / "home", CARDS, POLICIES)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(write_home(tmp_path_factory.mktemp("served"), CARDS, POLICIES)) as running:
        yield running


@pytest.fixture(params=["near", "far"])
def run(request, server):
    """`isthmus run`, on a home or through a gateway."""
    where = ["--url", f"{server.url}/a2a/echo/"] if request.param == "far" else []

    def command(*arguments, **options):
        return isthmus(server.home, "run", *arguments, *where, env=command.env, **options)

    command.where, command.env = where, {"ISTHMUS_HOME": str(server.home), "ISTHMUS_TOKEN": server.token()}
    return command


def data(done):
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def test_run_prints_the_answer_alone_on_stdout_and_says_how_it_ended(run):
    done = run("counter", "-", input="2")
    assert (done.returncode, done.stdout) == (0, "counted to 2\n")
    assert re.search(r"step 1\n.*step 2\n(?s:.*)completed \(done\), \$0.00", done.stderr)
    failed, asking, unknown = run("failer", "x"), run("asker", "x", "--json"), run("ecko", "x")
    assert (failed.returncode, "The printer is on fire." in failed.stderr) == (1, True)
    assert (asking.returncode, data(asking)["text"], data(asking)["waiting_for"]) == (3, "What is your name?", "answer")
    assert run("asker", "Ada", "--task", data(asking)["task_id"]).stdout == "Hello, Ada.\n"
    assert (unknown.returncode, 'no agent named "ecko"' in unknown.stderr) == (2, True)


def test_run_carries_data_and_files_and_keeps_text_from_steering_the_terminal(run, tmp_path):
    (tmp_path / "a.bin").write_bytes(b"\0\xff")
    done = run(
        "echo", "\x1b[2Jhi", "--file", tmp_path / "a.bin", "--data", '{"n": 9007199254740993}', "--save", tmp_path
    )
    assert done.stdout == "\\x1b[2Jhi\n"
    assert (tmp_path / "a-2.bin").read_bytes() == b"\0\xff"
    assert data(run("echo", "--data", '{"n": 9007199254740993}', "--json"))["data"] == {"n": 2**53 + 1}


def test_run_shows_turns_and_the_trace(run):
    done = run("pair", "1")
    assert re.search(
        r"turn 1: counter \(\$0.00 so far\)\n   counted to 1\n(?s:.*)turn 2: echo(?s:.*)counter: 1 turn, \$0.00\n",
        done.stderr,
    )


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_run_asks_at_a_terminal(run):
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"Ada\n")
    command = [*ISTHMUS, "run", "asker", "hi", *run.where]
    done = subprocess.run(command, stdin=terminal, env=os.environ | run.env, capture_output=True, text=True, timeout=90)
    os.close(keyboard), os.close(terminal)
    assert (done.returncode, done.stdout, "What is your name?" in done.stderr) == (0, "Hello, Ada.\n", True)


@pytest.mark.skipif(os.name == "nt", reason="needs SIGINT")
def test_interrupting_run_cancels_the_task(run, tmp_path):
    command = [*ISTHMUS, "run", "waiter", str(tmp_path / "go"), *run.where]
    with subprocess.Popen(
        command, env=os.environ | run.env, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert "waiting" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
            assert "canceled" in process.stderr.read()
            assert process.wait() == 1
        finally:
            process.kill()
    eventually((tmp_path / "go.canceled").exists)


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["run", "echo"], "nothing to send"),
        (["run", "echo", "--file", "absent.ts"], "Cannot read absent.ts"),
        (["run", "echo", "--data", "{"], "--data"),
        (["run", "./mine.py:fn"], f"entry: {os.path.abspath('mine.py')}:fn"),
        (["run", "http://127.0.0.1:1", "x"], "isthmus add a2a URL"),
        (["run", "inner", "x"], "is internal (cards/inner.yaml)"),
        (["run", "ecko", __file__], f"use: --file {__file__}"),
        (["run", "echo", "x", "--url", "http://127.0.0.1:1"], "ISTHMUS_TOKEN"),
        (["tasks", "show", "nope"], 'no task "nope"'),
        (["approvals", "approve", "nope"], "Nothing waits"),
        (["spend", "--by", "colour"], "--by takes"),
        (["audit", "verify", "--head", "12"], "A head is"),
        (["explain", "ecko"], 'Did you mean "echo"?'),
    ],
)
def test_bad_usage_exits_with_2_and_the_cause(server, arguments, says):
    done = isthmus(server.home, *arguments)
    assert (done.returncode, says in done.stderr, "Traceback" in done.stderr) == (2, True, False), done.stderr


def test_tasks_are_listed_shown_answered_and_canceled_with_no_gateway_running(home):
    first, second = (data(isthmus(home, "run", "asker", "hi", "--json"))["task_id"] for _ in range(2))
    assert [
        task["task_id"] for task in data(isthmus(home, "tasks", "list", "--state", "input-required", "--json"))
    ] == [second, first]
    assert isthmus(home, "tasks", "reply", first, "Ada").stdout == "Hello, Ada.\n"
    assert data(isthmus(home, "tasks", "cancel", second, "--json"))["state"] == "canceled"
    assert re.search(
        "caller\n   hi\n(?s:.*)name\\?(?s:.*)Ada\n(?s:.*)Hello, Ada.", isthmus(home, "tasks", "show", first).stdout
    )
    assert re.search(f"{second} +asker +local +canceled", isthmus(home, "tasks", "list").stdout)


def test_an_approval_at_the_command_line_then_its_spend_and_its_audit_trail(home):
    held = isthmus(home, "run", "held", "buy \u202e100", "--json")
    assert (held.returncode, data(held)["waiting_for"]) == (3, "approval")
    assert isthmus(home, "tasks", "reply", data(held)["task_id"], "yes").returncode == 2
    assert '\n  "buy \\u202e100"\n' in isthmus(home, "approvals", "list").stdout
    assert isthmus(home, "approvals", "approve", data(held)["approval_id"], "--note", "=cmd()").returncode == 0
    assert data(isthmus(home, "tasks", "show", data(held)["task_id"], "--json"))["state"] == "completed"

    report = data(isthmus(home, "spend", "--by", "caller,agent", "--json"))
    assert report["rows"] == [
        {"caller": "local", "agent": "held", "calls": 1, "cost_usd": 0.25, "input_tokens": 0, "output_tokens": 0}
    ]
    assert [(use["for"], use["spent_usd"], use["limit_usd"]) for use in report["budgets"]] == [("local", 0.25, 5)]
    assert re.search(r"total +0 +0 +0 +\$0.00", isthmus(home, "spend", "--until", "2020-01-01").stdout)

    rows = list(csv.DictReader(isthmus(home, "audit", "export", "--format", "csv").stdout.splitlines()))
    assert [row["kind"] for row in rows] == ["started", "paused", "decided", "charged", "ended"]
    head = data(isthmus(home, "audit", "verify", "--json"))["head"]
    assert head == f"5:{json.loads(isthmus(home, 'audit', 'export').stdout.splitlines()[-1])['hash']}"
    assert isthmus(home, "audit", "verify", "--head", head).returncode == 0
    with closing(sqlite3.connect(home / ".isthmus/isthmus.db")) as database, database:
        database.execute("UPDATE audit SET body = replace(body, '250000000', '1') WHERE position = 4")
    broken = isthmus(home, "audit", "verify")
    assert (broken.returncode, "Record 4 has been edited" in broken.stderr) == (1, True)


def test_approvals_over_http_are_for_approvers_only(server):
    message = {"role": "user", "parts": [{"type": "text", "text": "buy 100"}]}
    with httpx2.Client(base_url=server.url, timeout=60) as http:
        task = http.post("/a2a/held/tasks/send", headers=server.headers(), json={"message": message}).json()
        risk = server.headers("rita", "--group", "risk")
        [pending] = http.get("/approvals", headers=risk).json()["approvals"]
        assert (pending["task_id"], pending["parts"]) == (task["id"], [{"type": "text", "text": "buy 100"}])
        assert http.get("/approvals", headers=server.headers()).json() == {"approvals": []}
        approve = f"/approvals/{pending['id']}/approve"
        assert http.post(approve, headers=server.headers()).status_code == 404
        for body in ('{"grant": 1}', '{"nite": ""}', "[", '{"note": 5}'):
            assert http.post(approve, headers=risk, content=body).status_code == 400
        assert [http.post(approve, headers=risk, json={"note": "Fine."}).status_code for _ in range(2)] == [200, 404]
        eventually(
            lambda: http.get(f"/a2a/held/tasks/{task['id']}", headers=server.headers()).json()["status"] == "completed"
        )


def test_check_and_explain_name_files_and_lines_and_serve_refuses_a_broken_home(home):
    assert re.search(
        r"approval +always.* policies/hold.yaml:\d", isthmus(home, "explain", "held", "--caller", "bob").stdout
    )
    model = "kind: claude\ndescription: A model.\nmodel: claude-sonet-9\nbase_url: http://127.0.0.1:1\n"
    write_home(home, {"model": model}, {"typo": "run:\n  max_cost: 1\n"})
    for command in (["check"], ["serve", "--port", "0"]):
        done = isthmus(home, *command)
        assert done.returncode == 2
        assert (
            'policies/typo.yaml:2: unknown key "max_cost" under "run". Did you mean "max_cost_usd"?'
            in done.stdout + done.stderr
        )
        assert 'cards/model.yaml:3: "claude-sonet-9" has no price' in done.stdout + done.stderr
    assert isthmus(home, "token", "list").returncode == 0


def test_an_edit_takes_effect_while_serving_and_a_broken_one_changes_nothing(home):
    with Server(home) as server:

        def status():
            message = {"role": "user", "parts": [{"type": "text", "text": "hi"}]}
            return httpx2.post(
                f"{server.url}/a2a/echo/tasks/send", headers=server.headers(), json={"message": message}
            ).status_code

        assert status() == 200
        write_home(home, policies={"shut": {"match": {"agents": ["echo"]}, "deny": True}})
        eventually(lambda: status() == 404)
        write_home(home, policies={"shut": "match: {agents: [echo]}\ndeny: [\n"})
        eventually(lambda: "policies/shut.yaml:" in server.log)
        assert status() == 404


def test_help_shows_flags_without_a_value(tmp_path):
    assert re.search(r"--json +Print JSON", isthmus(tmp_path, "check", "--help").stdout)


def test_help_cuts_no_commands_summary_short(tmp_path):
    def listed(*group):
        return isthmus(tmp_path, *group, "--help", env={"COLUMNS": "80"}).stdout.partition("Commands:")[2]

    top = listed()
    lists = {"isthmus": top} | {name: listed(name) for name in re.findall(r"^  (\w+)", top, re.MULTILINE)}
    assert "verify" in lists["audit"]
    assert [name for name, text in lists.items() if "...\n" in text] == []


@pytest.mark.parametrize("arguments", [["--help"], ["check"], ["token", "list"]])
def test_light_commands_import_no_protocol_or_model_sdk(tmp_path, arguments):
    assert isthmus(tmp_path, "init", tmp_path).returncode == 0
    command = [sys.executable, "-X", "importtime", *ISTHMUS[1:], *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert imported.isdisjoint({"mcp", "mcp_types", "a2a", "anthropic", "starlette", "uvicorn", "aiohttp"})


def test_an_approval_can_be_given_while_a_card_is_broken(home):
    with Server(home) as server:
        held = data(isthmus(home, "run", "held", "buy", "--json"))
        write_home(home, {"half-written": "kind: ["})
        decided = isthmus(home, "approvals", "approve", held["approval_id"])
        assert (decided.returncode, "the home has errors" in decided.stderr) == (0, True)
        eventually(lambda: f"[{held['task_id']}] held for local: completed" in server.log)


def test_a_question_is_shown_under_the_name_of_who_asks(home):
    write_home(home, {"via": python_card("delegator", tools=["asker"], options={"to": "asker"})})
    asked = data(isthmus(home, "run", "via", "hi", "--json"))
    assert "-- asker\n   What is your name?" in isthmus(home, "tasks", "show", asked["task_id"]).stdout
