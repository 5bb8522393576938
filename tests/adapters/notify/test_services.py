"""Apprise URLs, through Apprise itself, to a receiver on loopback."""

import pytest

from isthmus.gateway.identity.callers import Caller
from tests.support.core import core, until
from tests.support.homes import Server, eventually, python_card, write_home
from tests.support.replicas import Client

# Apprise imports a module that Python has deprecated.
pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore:'imghdr' is deprecated")]

CARDS = {"failer": python_card("failer"), "held": python_card("echo")}
HELD = {"held": {"match": {"agents": ["held"]}, "approval": {"when": "always"}}}
SETTINGS = {"public_url": "https://agents.example.com", "notify": [{"url_env": "CHAT", "message_text": True}]}
LOUD = "@everyone <!channel> <at>Bo</at> <b>pay</b> [here](https://example.com/x)\nhttps://example.com/console"


@pytest.fixture
def chat(hook, monkeypatch):
    def at(query=""):
        monkeypatch.setenv("CHAT", hook.url.replace("http://", "json://user:hunter2@") + query)
        return hook

    return at


async def test_a_message_has_its_link_and_what_users_wrote_cannot_act(tmp_path, chat):
    hook = chat()
    async with core(tmp_path, CARDS, HELD, SETTINGS) as gateway:
        held = await gateway.run("held", LOUD, caller=Caller("ivy@example.com"))
        [post] = await until(lambda: hook.posts)
    summary, link, text = post.body["message"].splitlines()
    assert post.body["title"] == "Isthmus: An approval is waiting"
    assert summary == '"held" waits for approval, in a run of ivy@example.com.'
    assert link == f"https://agents.example.com/console/approvals/{held.task.status.waiting.approval.id}"
    assert text.replace("\u200b", "") == "Text: " + LOUD.replace("\n", " ")
    assert not any(active in text for active in ("@everyone", "<!channel", "<at>", "]("))


@pytest.mark.parametrize("markup", ["html", "markdown"])
async def test_a_service_that_takes_markup_is_given_none_of_a_users(tmp_path, chat, markup):
    hook = chat(f"?format={markup}")
    async with core(tmp_path, CARDS, HELD, SETTINGS) as gateway:
        await gateway.run("held", LOUD)
        [post] = await until(lambda: hook.posts)
    assert "pay" in post.body["message"] and "<b>pay" not in post.body["message"]


def test_a_failure_is_retried_and_logged_without_the_address(tmp_path, chat):
    hook = chat()
    hook.script = [500]
    with Server(write_home(tmp_path, CARDS, settings=SETTINGS | {"log": {"level": "debug"}})) as server:
        Client(server.url, server.headers()).send("failer")
        eventually(lambda: len(hook.posts) == 2, 60)
    assert "CHAT did not take a notification, which will be sent again. It answered with HTTP 500." in server.log
    assert "hunter2" not in server.log and hook.url.rpartition("/")[2] not in server.log


async def test_people_hear_of_a_few_failures_and_of_every_approval(tmp_path, chat):
    hook = chat()
    async with core(tmp_path, CARDS, HELD, SETTINGS) as gateway:
        for agent in ["failer"] * 20 + ["held"] * 8:
            await gateway.run(agent)
        await until(lambda: len(hook.posts) >= 13)
    assert [post.body["title"][9:] for post in hook.posts] == ["A run failed"] * 5 + ["An approval is waiting"] * 8
    assert ["will not be sent" in post.body["message"] for post in hook.posts[:5]] == [False] * 4 + [True]
