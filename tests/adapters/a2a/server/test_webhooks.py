import json
import threading

import httpx2
import pytest

from tests.support.a2a_dialects import Dialect, Refused, content, result, rpc, state, unwrapped
from tests.support.homes import Server, eventually, python_card, write_home

ALLOWED = {"webhooks": {"allow_private": ["127.0.0.1"]}}


def states(hook):
    """What it has accepted, without progress."""
    accepted = [state(unwrapped(post.body)) for post in hook.posts if post.status == 200]
    return [each for each in accepted if each != "working"]


def ended(hook):
    return eventually(lambda: "completed" in states(hook), 60)


def register(http, task, url, agent="asker", **config):
    return rpc(http, f"/a2a/{agent}/", "CreateTaskPushNotificationConfig", {"taskId": task, "url": url} | config)


def test_a_webhook_is_told_in_its_own_generation_with_its_own_credentials(speak, receiver, server):
    asker, hook = speak("asker"), receiver.hook()
    scheme = {"scheme": "Bearer"} if asker.new else {"schemes": ["Bearer"]}
    push = {"url": hook.url, "token": "hush-token", "authentication": scheme | {"credentials": "hush-key"}}
    task = asker.send("Hi", push=push)["id"]
    done = asker.send("Ada", task=task)
    ended(hook)
    assert states(hook) == ["input-required", "completed"]
    headers, body, *_ = hook.posts[-1]
    done.pop("history", None)
    assert body == ({"task": done} if asker.new else done)
    assert (headers["Authorization"], headers["X-A2A-Notification-Token"]) == ("Bearer hush-key", "hush-token")
    stored = b"".join(path.read_bytes() for path in (server.home / ".isthmus").glob("isthmus.db*"))
    assert b"hush-" not in stored + server.log.encode()
    assert task.encode() in stored


def test_the_older_methods_set_get_list_and_delete_without_showing_secrets(alice, receiver):
    task, first, second = Dialect("0.1", alice, "asker").send("Hi")["id"], receiver.hook(), receiver.hook()

    def call(method, **params):
        shown = rpc(alice, "/a2a/asker/", f"tasks/pushNotification{method}", {"id": task} | params)
        assert "hush" not in json.dumps(shown)
        return shown

    secrets = {"token": "hush", "authentication": {"schemes": ["Bearer"], "credentials": "hush"}}
    call("/set", pushNotificationConfig={"url": first.url} | secrets)
    replaced = call("/set", pushNotificationConfig={"url": second.url} | secrets)
    assert call("/get") == replaced
    named = call("Config/set", taskId=task, pushNotificationConfig={"id": "b", "url": first.url} | secrets)
    assert call("Config/get", pushNotificationConfigId="b") == named
    assert [each["pushNotificationConfig"]["url"] for each in call("Config/list")] == [second.url, first.url]
    assert call("Config/delete", pushNotificationConfigId="b") is None
    with pytest.raises(Refused, match='no webhook "b"'):
        call("Config/get", pushNotificationConfigId="b")


@pytest.mark.parametrize("verb", ["Create", "Get", "List", "Delete"])
def test_anothers_webhooks_are_out_of_reach(alice, bob, receiver, verb):
    task, url = Dialect("1.0", alice, "asker").send("Hi")["id"], receiver.hook().url
    mine = register(alice, task, url, id="a")
    method = f"{verb}TaskPushNotificationConfig" + "s" * (verb == "List")
    with pytest.raises(Refused, match="There is no task"):
        rpc(bob, "/a2a/asker/", method, {"taskId": task, "id": "a", "url": receiver.hook().url})
    assert result(alice.get(f"/a2a/asker/rest/tasks/{task}/pushNotificationConfigs"))["configs"] == [mine]


def test_one_that_is_registered_late_is_still_told_of_the_ending(alice, receiver):
    hook = receiver.hook()
    register(alice, Dialect("1.0", alice, "echo").send("Hi")["id"], hook.url, "echo")
    ended(hook)


def test_a_failure_is_retried_when_asked_and_nothing_overtakes_it(alice, receiver):
    asker, hook = Dialect("1.0", alice, "asker"), receiver.hook((429, {"Retry-After": "2"}))
    task = asker.send("Hi")["id"]
    register(alice, task, hook.url)
    asker.send("Ada", task=task)
    ended(hook)
    assert states(hook) == ["input-required", "completed"]
    assert hook.posts[1].at - hook.posts[0].at >= 1.9


def test_a_redirect_is_not_followed_and_gone_is_not_retried(alice, receiver, server):
    asker, elsewhere = Dialect("1.0", alice, "asker"), receiver.hook()
    hook = receiver.hook((307, {"Location": elsewhere.url}), 410)
    task = asker.send("Hi")["id"]
    register(alice, task, hook.url)
    asker.send("Ada", task=task)
    ended(hook)
    assert (states(hook), elsewhere.posts) == (["completed"], [])
    assert "Gave up on a webhook at attempt 2. It answered with HTTP 410." in server.log


def test_slow_webhooks_delay_neither_tasks_nor_another_callers_webhook(alice, bob, receiver):
    release = threading.Event()
    slow, quick = receiver.hook(*[release] * 40), receiver.hook()
    try:
        for _ in range(40):
            assert state(Dialect("1.0", alice, "echo").send("Hi", push={"url": slow.url})) == "completed"
        Dialect("1.0", bob, "echo").send("Hi", push={"url": quick.url})
        ended(quick)
        assert slow.arrivals
        assert not slow.posts
    finally:
        release.set()
    eventually(lambda: states(slow).count("completed") >= 40, 60)


def test_a_task_has_room_for_ten(alice, receiver):
    asker, url = Dialect("1.0", alice, "asker"), receiver.hook().url
    task = asker.send("Hi")["id"]
    for number in (*range(10), 3):
        register(alice, task, url, id=str(number))
    with pytest.raises(Refused, match="at most 10"):
        register(alice, task, url)
    with pytest.raises(Refused, match="at most 10"):
        asker.send("Ada", task=task, push={"url": url})
    assert state(asker.get(task)) == "input-required"


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A server that may be stopped and whose settings may be changed."""
    server = Server(write_home(tmp_path_factory.mktemp("webhooks"), {"echo": python_card("echo")}))
    with server, httpx2.Client(base_url=server.url, headers=server.headers(), timeout=60) as http:
        yield server, http


def allow(own, receiver, wanted):
    server, http = own
    write_home(server.home, settings=ALLOWED if wanted else {"webhooks": {}})
    probe = {"taskId": Dialect("1.0", http, "echo").send("Hi")["id"], "url": receiver.hook().url}
    path = f"/a2a/echo/rest/tasks/{probe['taskId']}/pushNotificationConfigs"
    eventually(lambda: http.post(path, json=probe).is_success == wanted)


@pytest.mark.parametrize("start", ["http://127.0.0.1", "http://localhost", "ftp://127.0.0.1", "http://a:b@127.0.0.1"])
def test_a_private_or_bad_url_is_refused_before_the_task_starts(own, receiver, start):
    allow(own, receiver, False)
    http, hook = own[1], receiver.hook()
    with pytest.raises(Refused, match=r"allow_private|url") as refused:
        Dialect("1.0", http, "echo").send("Hi", context="c", push={"url": hook.url.replace("http://127.0.0.1", start)})
    assert refused.value.code == -32602
    assert rpc(http, "/", "ListTasks", {"contextId": "c"})["tasks"] == []


def test_the_address_is_checked_again_at_each_delivery(own, receiver):
    allow(own, receiver, True)
    hook = receiver.hook()
    hook.otherwise = 503
    Dialect("1.0", own[1], "echo").send("Hi", push={"url": hook.url})
    eventually(lambda: hook.posts)
    write_home(own[0].home, settings={"webhooks": {}})
    eventually(lambda: "is not a public address" in own[0].log, 60)


@pytest.mark.parametrize("end", [Server.stop, Server.kill])
def test_what_is_undelivered_survives_a_restart(own, receiver, end):
    allow(own, receiver, True)
    (server, http), hook = own, receiver.hook()
    hook.otherwise = 503
    Dialect("1.0", http, "echo").send("Hi", push={"url": hook.url})
    eventually(lambda: hook.posts)
    end(server)
    hook.otherwise = 200
    server.start()
    ended(hook)
    assert content(unwrapped(hook.posts[-1].body)) == ["Hi"]
