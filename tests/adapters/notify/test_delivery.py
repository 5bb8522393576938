"""Signatures, retries and changes of the settings."""

import asyncio
import threading

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from isthmus.adapters.notify import notifier, sender
from isthmus.adapters.store import notices
from isthmus.gateway.audit.records import Record
from isthmus.gateway.config.problems import HomeError
from isthmus.wiring.files import load_home
from tests.support.core import core, until
from tests.support.homes import isthmus, python_card, write_home
from tests.support.notifications import TARGET, new_secret, taken, types_of
from tests.support.postgres import free_port
from tests.support.replicas import rows

pytestmark = pytest.mark.anyio

CARDS = {"failer": python_card("failer")}
SETTINGS = {"notify": [TARGET]}


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(notifier, "POLL", 0.05)


def failures(hook):
    return [body["data"]["task_id"] for body in taken(hook, "run.failed")]


async def test_either_of_two_secrets_verifies_a_delivery_and_no_other_does(tmp_path, hook, monkeypatch):
    newer = new_secret()
    monkeypatch.setenv("HOOK_SECRET", f" {hook.secret} {newer.removeprefix('whsec_').rstrip('=')}\r\n")
    async with core(tmp_path, CARDS, (), SETTINGS) as gateway:
        await gateway.run("failer")
    [post] = hook.posts
    assert Webhook(newer).verify(post.raw, dict(post.headers)) == taken(hook)[0]
    assert set(post.body) == {"type", "timestamp", "data"} and "." not in post.headers["webhook-id"]
    with pytest.raises(WebhookVerificationError):
        Webhook(new_secret()).verify(post.raw, dict(post.headers))


async def test_a_retry_has_the_same_id_and_body_and_waits_as_long_as_asked(tmp_path, store, hook):
    hook.script = [(429, {"Retry-After": "2"})]
    async with core(tmp_path, CARDS, (), SETTINGS) as gateway:
        runs = [(await gateway.run("failer")).task.id for _ in range(3)]
        await until(lambda: len(taken(hook)) == 3)
    refused, again, *_ = hook.posts
    assert failures(hook) == runs and again.at - refused.at >= 2
    assert (again.raw, again.headers["webhook-id"]) == (refused.raw, refused.headers["webhook-id"])
    assert int(again.headers["webhook-timestamp"]) > int(refused.headers["webhook-timestamp"])


@pytest.mark.parametrize("answer", [400, 500, (307, {"Location": "/elsewhere"})])
async def test_a_notice_that_is_refused_does_not_hold_up_the_next(tmp_path, hook, answer):
    hook.script = [answer]
    async with core(tmp_path, CARDS, (), SETTINGS) as gateway:
        runs = [(await gateway.run("failer")).task.id for _ in range(2)]
        await until(lambda: len(taken(hook)) == 2)
    assert failures(hook) == runs[::-1]


async def test_dead_targets_delay_no_other_and_their_addresses_stay_out_of_the_log(
    tmp_path, listener, hook, monkeypatch, caplog
):
    hanging, release = listener.hook(monkeypatch, "HANGING"), threading.Event()
    hanging.script = [release]
    monkeypatch.setenv("DEAD", f"http://user:hunter2@127.0.0.1:{free_port()}/hunter2?token=hunter2")
    monkeypatch.setenv("GARBLED", "http://[hunter2")
    targets = [{"url_env": name} for name in ("HANGING", "DEAD", "GARBLED", "UNSET")]
    caplog.set_level("DEBUG")
    async with core(tmp_path, CARDS, (), {"notify": [*targets, TARGET]}) as gateway:
        for count in (1, 2, 3):
            await gateway.run("failer")
            await until(lambda: len(taken(hook)) == count and "DEAD did not take" in caplog.text)  # noqa: B023
        assert (hanging.arrivals, hanging.posts) == (1, [])
        release.set()
    assert len(hanging.posts) == 3
    assert "GARBLED is not a valid" in caplog.text and "UNSET is not set" in caplog.text
    assert "hunter2" not in caplog.text


async def test_a_notice_is_given_up_in_the_end(tmp_path, hook, monkeypatch, caplog):
    monkeypatch.setattr(sender, "PATIENCE", 500)
    hook.otherwise = 500
    async with core(tmp_path, CARDS, (), SETTINGS) as gateway:
        await gateway.run("failer")
        await until(lambda: "Gave up on notifications to HOOK (1)" in caplog.text)
    assert rows(tmp_path, None, "SELECT id FROM notices") == []


async def test_an_address_that_is_gone_hears_nothing_until_it_takes_a_trial(tmp_path, store, hook):
    hook.script = [410]
    for _ in range(2):
        async with core(tmp_path, CARDS, (), SETTINGS) as gateway:
            await gateway.run("failer")
            await gateway.run("failer")
    assert len(hook.posts) == 1
    checked = isthmus(tmp_path, "check", "--live")
    assert checked.returncode == 2 and "HOOK has answered with HTTP 410" in checked.stdout
    tried = isthmus(tmp_path, "check", "--live", "--notify")
    assert tried.returncode == 0 and "A trial notification reached HOOK." in tried.stdout
    async with core(tmp_path) as gateway:
        await gateway.run("failer")
    assert types_of(hook) == ["notification.trial", "run.failed"]


async def test_a_target_hears_only_of_what_happens_while_it_is_in_the_settings(tmp_path, store, hook, monkeypatch):
    monkeypatch.setattr(notices, "GRACE", 0)

    async def with_targets(*targets):
        write_home(tmp_path, settings={"notify": targets})
        await until(lambda: len(gateway.gateway.settings.notify) == len(targets))
        return (await gateway.run("failer")).task.id

    async with core(tmp_path, CARDS) as gateway:
        await gateway.run("failer")
        first = await with_targets(TARGET)
        await until(lambda: taken(hook))
        await with_targets()
        second = await with_targets(TARGET)
    assert failures(hook) == [first, second]


async def test_what_a_process_cannot_sign_waits_for_one_that_can(tmp_path, hook, monkeypatch):
    monkeypatch.delenv("HOOK_SECRET")
    async with core(tmp_path, CARDS, (), SETTINGS) as gateway:
        failed = await gateway.run("failer")
    assert hook.posts == []
    monkeypatch.setenv("HOOK_SECRET", hook.secret)
    async with core(tmp_path):
        assert await until(lambda: failures(hook)) == [failed.task.id]


async def test_a_record_that_cannot_be_read_holds_up_nothing(tmp_path, hook, caplog):
    async with core(tmp_path, CARDS, (), SETTINGS) as gateway:
        await gateway.gateway.services.trail.append([Record("ended")])
        await gateway.run("failer")
    assert types_of(hook) == ["run.failed"] and "Audit record 1 cannot be read" in caplog.text


async def test_nothing_is_at_work_or_listening_without_a_target(tmp_path):
    async with core(tmp_path, CARDS) as gateway:
        await gateway.run("failer")
        assert not [task for task in asyncio.all_tasks() if "Notifier" in task.get_coro().__qualname__]
    assert rows(tmp_path, None, "SELECT name FROM notify_targets") == []


@pytest.mark.parametrize(
    ("entries", "said"),
    [
        ("{url_env: HOOK, events: [approval]}", 'Did you mean "approval.*"?'),
        ("{url_env: HOOK, events: [run.faild]}", 'Did you mean "run.failed"?'),
        ("{url_env: HOOK, events: [x*]}", "They are: approval.waiting, "),
        ("{url_env: HOOK, events: []}", "is an empty list"),
        ("{url_env: 'https://hooks.example.com/hunter2'}", "must be the name of an environment variable"),
        ("{url: 'https://hooks.example.com/hunter2'}", 'name that in "url_env"'),
        ("{url_env: HOOK}, {url_env: HOOK}", "has HOOK twice"),
    ],
)
def test_a_mistake_in_an_entry_is_explained_without_its_secret(tmp_path, entries, said):
    with pytest.raises(HomeError) as raised:
        load_home(write_home(tmp_path, CARDS, settings=f"wait_days: 7\nnotify: [{entries}]\n"))
    assert str(raised.value).startswith("isthmus.yaml:2: ") and said in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_check_says_what_is_wrong_with_each_target(tmp_path, listener, hook, monkeypatch):
    hook.otherwise = 403
    for name in ("A", "B", "C"):
        listener.hook(monkeypatch, name)
    entries = [
        "HOOK, secret_env: HOOK_SECRET",
        *("UNSET", "BARE", "ODD", "A", "B, secret_env: WORDS", "C, secret_env: SHORT"),
    ]
    home = write_home(tmp_path, CARDS, settings="notify:\n" + "".join(f"- {{url_env: {each}}}\n" for each in entries))
    env = {"BARE": "example.com/hunter2", "ODD": "nosuch://hunter2", "WORDS": "hunter2!", "SHORT": "whsec_c2hvcnQ="}
    done = isthmus(home, "check", "--notify", env=env)
    beginnings = [
        "2: HOOK did not take the trial notification. It answered with HTTP 403.",
        "3: UNSET is not set.",
        "4: BARE is not an address.",
        "5: ODD is neither",
        "6: warning: what is sent to A is not signed.",
        "7: WORDS is not a signing secret",
        "8: warning: the secret in SHORT has fewer than 24 bytes.",
    ]
    assert done.returncode == 2 and "hunter2" not in done.stdout + done.stderr
    for line, beginning in zip(done.stdout.splitlines(), beginnings, strict=True):
        assert line.startswith(f"isthmus.yaml:{beginning}")
