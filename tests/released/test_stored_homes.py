"""A home that a release wrote goes on under today's code, on both stores, and does no finished step again."""

import hashlib
import json
from datetime import datetime

import httpx2
import pytest

from tests.support.homes import eventually
from tests.support.oauth import bearer
from tests.support.postgres import shared_server
from tests.support.release.stored import RELEASES, STORES, opened
from tests.support.replicas import Client, answer, reason, state

assert RELEASES
# How each unfinished task's answer ends, and all the work that is left in it. `card:N` is a model call that follows N
# replies. Of work that was begun before the kill, only the step in hand is listed.
LEFT = {
    "python-question": ("first left right noted Ada second", ["second"]),
    "python-approval": ("first left right noted allowed second", ["held", "second"]),
    "python-cut": ("first left right noted second", ["second"]),
    "claude-question": ("Heard: noted Ada", ["assistant:2"]),
    "claude-approval": ("Heard: noted allowed", ["assistant:2", "held"]),
    "claude-cut": ("Heard: noted", ["assistant:1"]),
    "a2a-question": ("Ada in context-of-a2a-question", ["reply"]),
    "a2a-approval": ("a2a-approval in context-of-a2a-approval", ["send"]),
    "a2a-cut": ("a2a-cut in context-of-a2a-cut", []),
    "mcp-question": ("Hello, Ada", ["ask"]),
    "mcp-approval": ("mcp-approval", ["echo"]),
    "mcp-cut": ("released mcp-cut", ["work"]),
    "conversation-question": ("Heard: bridge noted Ada", ["closer:1"]),
    "conversation-approval": ("Heard: bridge noted", []),
    "conversation-limit": ("Heard: bridge noted", ["closer:0"]),
    "conversation-cut": ("Heard: bridge noted", ["closer:0"]),
}
CUT = {name for name in LEFT if name.endswith("-cut")} | {"mcp-unsafe"}
FINISHED = [f"{kind}-finished" for kind in ("python", "claude", "a2a", "mcp", "conversation")]


@pytest.fixture(scope="module", params=[(release, store) for release in RELEASES for store in STORES], ids="-".join)
def home(request, tmp_path_factory):
    """With every task carried on to its end. `found` has each task as it was first read, and `ended` as it ended."""
    release, store = request.param
    url = shared_server().create() if store == "postgres" else None
    with opened(release, tmp_path_factory.mktemp("stored"), url) as home, home.server:
        tasks = {name: home.task(name) for name in home.contents["tasks"]}
        home.found = {name: client.get(agent, task) for name, (client, agent, task) in tasks.items()}
        for name, (client, agent, task) in tasks.items():
            if name.endswith("-question"):
                client.offer(agent, "Ada", task=task)
            elif approval := task["metadata"].get("approval_id"):
                approver = "admin" if name.startswith("conversation") else "lead"
                send(home, "POST", f"/approvals/{approval}/approve", home.contents["tokens"][approver])
        home.ended = {name: client.settled(agent, task) for name, (client, agent, task) in tasks.items()}
        home.spend, home.bill = home.report("spend"), home.around.model.bill / 1e9
        yield home
    if url:
        shared_server().drop(url)


def send(home, method, path, token=None, **options):
    headers = bearer(token) if token else {}
    return httpx2.request(method, home.server.url + path, headers=headers, timeout=60, trust_env=False, **options)


def as_far_as(stored, now):
    """`now` without the keys that have been added since `stored`."""
    if isinstance(stored, dict) and isinstance(now, dict):
        return {key: as_far_as(stored[key], value) for key, value in now.items() if key in stored}
    if isinstance(stored, list) and isinstance(now, list) and len(stored) == len(now):
        return list(map(as_far_as, stored, now))
    return now


def follow_up(home, name, text):
    client, agent, task = home.task(name)
    message = {"role": "user", "messageId": text, "contextId": task["contextId"]}
    params = {"message": message | {"parts": [{"kind": "text", "text": text}]}}
    return answer(client.post(agent, "message/send", params).json()["result"])


def test_the_gateway_runs_on_the_clock_of_the_stored_home(home):
    ended = datetime.fromisoformat(home.ended["python-cut"]["status"]["timestamp"]).timestamp()
    assert 0 < ended - home.contents["killed_at"] < 3600


def test_finished_and_waiting_tasks_read_back_whole(home):
    stored = {name: each["shown"] for name, each in home.contents["tasks"].items() if name not in CUT}
    assert as_far_as(stored, home.found) == stored
    assert [home.around.work(name) for name in FINISHED] == [[]] * len(FINISHED)


@pytest.mark.parametrize("name", LEFT)
def test_an_unfinished_task_does_only_what_was_left(home, name):
    ending, work = LEFT[name]
    assert (home.around.work(name), answer(home.ended[name])[-len(ending) :]) == (work, ending)
    assert home.around.model.rejected == []


def test_a_cut_off_call_that_is_not_safe_to_repeat_fails(home):
    task = home.ended["mcp-unsafe"]
    assert (state(task), "safe_to_repeat" in reason(task), home.around.work("mcp-unsafe")) == ("failed", True, [])


def test_what_was_produced_before_the_kill_is_there_once(home):
    def outputs(name):
        return {each["name"]: json.dumps(each["parts"]) for each in home.ended[name]["artifacts"]}

    for name in LEFT:
        if name.startswith("python"):
            assert outputs(name)["draft"].count("A draft.") == 1, name
        if name.startswith("conversation"):
            assert outputs(name)["transcript"].count("I propose a bridge.") == 1, name
            assert outputs(name)["scratchpad"].count("Three arches.") == 1, name


def test_contexts_and_notes_are_remembered(home):
    assert follow_up(home, "context-finished", "again") == "context-finished context-finished again"
    assert follow_up(home, "a2a-finished", "again") == "again in context-of-a2a-finished"
    assert answer(home.client("alice").send("assistant", "claude-new", wait=True)) == "Heard: turquoise noted"


def test_a_task_is_found_by_the_id_or_the_message_that_its_client_gave(home):
    client, once = home.client("alice"), home.contents["sent_once"]
    assert answer(client.get("recall", {"id": "mine"})) == "Keep this."
    assert client.post("recall", "message/send", once["params"]).json()["result"]["id"] == once["task_id"]


def test_spend_is_kept_and_a_cut_off_call_is_charged_its_reservation(home):
    [before], [after] = (
        [each for each in spend["budgets"] if each["for"] == "everyone"]
        for spend in (home.contents["spend"], home.spend)
    )
    assert before["spent_usd"] > 0 and before["reserved_usd"] > 0
    due = pytest.approx(before["spent_usd"] + before["reserved_usd"] + home.bill, abs=1e-5)
    assert (after["spent_usd"], after["reserved_usd"], home.spend["total"]["cost_usd"]) == (due, 0, due)


def test_earlier_spend_still_counts_against_its_budget(home):
    """The budget pays for two calls, and one was made before the kill."""
    second, third = [home.client("dave").send("priced", wait=True) for _ in range(2)]
    assert [task["metadata"]["stop_reason"] for task in (second, third)] == ["done", "budget"]


def test_tokens_keep_their_rights(home):
    def status(caller, path):
        return send(home, "GET", path, home.contents["tokens"][caller]).status_code

    assert [status(caller, "/approvals") for caller in ("lead", "revoked", "expired")] == [200, 401, 401]
    assert [status(caller, "/metrics") for caller in ("admin", "alice")] == [200, 403]
    assert [home.client("scoped").offer(agent).status_code for agent in ("recall", "steps")] == [200, 404]
    _, agent, task = home.task("python-finished")
    assert home.client("bob").post(agent, "tasks/get", {"id": task["id"]}).json()["error"]["code"] == -32001


def test_a_grant_still_works_and_a_spent_refresh_token_does_not(home):
    oauth, (_, agent, task) = home.contents["oauth"], home.task("python-finished")

    def refresh(tokens):
        form = {"grant_type": "refresh_token", "client_id": oauth["client_id"]}
        return send(home, "POST", "/oauth/token", data=form | {"refresh_token": tokens["refresh_token"]})

    renewed = refresh(oauth["live"])
    assert renewed.status_code == 200, renewed.text
    for tokens in (oauth["live"], renewed.json()):
        assert Client(home.server.url, bearer(tokens["access_token"])).get(agent, task)["id"] == task["id"]
    assert "used before" in refresh(oauth["spent"]).json()["error_description"]


def test_a_browser_is_still_signed_in(home):
    task = home.task("python-finished")[2]
    page = send(home, "GET", f"/console/runs/{task['id']}", cookies=home.contents["oauth"]["cookies"])
    assert (page.status_code, "first left right noted second" in page.text) == (200, True)


def test_a_webhook_gets_what_was_undelivered_and_then_the_rest(home):
    posts, task = home.around.hook.posts, home.task("python-question")[2]
    eventually(lambda: posts and state(posts[-1].body) == "completed")
    assert [each for post in posts if (each := state(post.body)) != "working"] == ["input-required", "completed"]
    assert {
        (post.body["id"], post.headers["X-A2A-Notification-Token"], post.headers["Authorization"]) for post in posts
    } == {(task["id"], "dummy-token", "Bearer dummy-credentials")}


def test_the_audit_chain_verifies_and_goes_on(home):
    stored = home.contents["audit"]
    assert home.report("audit", "verify", "--head", stored["head"])["ok"]
    lines, digest = home.command("audit", "export").splitlines(), "0" * 64
    for line in lines:
        digest = hashlib.sha256((digest + line.partition('"record":')[2][:-1]).encode()).hexdigest()
        assert json.loads(line)["hash"] == digest
    new = [json.loads(line)["record"] for line in lines[stored["records"] :]]
    for kind, names in (("recovered", CUT), ("ended", {*LEFT, *CUT})):
        assert {home.ended[name]["id"] for name in names} <= {each["task_id"] for each in new if each["kind"] == kind}
