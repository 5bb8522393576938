"""The outbox on each store, with gateways in the test's own process."""

import asyncio

import pytest
from msgspec.structs import replace

from isthmus.adapters.a2a.server import webhook_sender
from isthmus.adapters.a2a.server.webhook_registry import WebhookRegistry
from isthmus.adapters.a2a.wire.requests import PushConfig
from isthmus.adapters.store.webhooks import WebhookRows
from isthmus.gateway.clock import HOUR, SECOND, now
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.identity.vault import Vault
from isthmus.gateway.storage.webhooks import Webhook
from isthmus.wiring.core import assembled
from isthmus.wiring.files import load_home
from tests.support.a2a_dialects import state
from tests.support.core import Core, core, until
from tests.support.homes import python_card, write_home

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("store")]
HOME = {name: python_card(name) for name in ("asker", "counter")}, (), {"webhooks": {"allow_private": ["127.0.0.1"]}}


async def register(gateway, view, hook, vault=None):
    parts = gateway.parts
    registry = WebhookRegistry(
        parts.gateway.services, WebhookRows(parts.database), vault or parts.vault, parts.outbound
    )
    await registry.add(view.task, PushConfig(hook.url, "0.3"))


def states(hook):
    return [state(post.body) for post in hook.posts if state(post.body) != "working"]


async def drained(gateway):
    async with asyncio.timeout(30):
        while await WebhookRows(gateway.parts.database).soonest(1, []):
            await asyncio.sleep(0.02)


async def test_two_gateways_deliver_every_ending_once_however_it_races_with_a_delivery(tmp_path, receiver):
    async with core(tmp_path, *HOME) as one, assembled(load_home(tmp_path)):
        hooks = [receiver.hook() for _ in range(25)]

        async def run(number, hook):
            await register(one, await one.start("counter", str(number * 3)), hook)

        await asyncio.gather(*(run(number, hook) for number, hook in enumerate(hooks)))
        await until(lambda: all(map(states, hooks)))
        await drained(one)
    assert [states(hook) for hook in hooks] == [["completed"]] * 25


async def test_a_notification_is_given_up_and_the_next_is_still_sent(tmp_path, receiver, monkeypatch):
    monkeypatch.setattr(webhook_sender, "back_off", lambda attempts: 0)
    monkeypatch.setattr(webhook_sender, "ATTEMPTS", 3)
    hook = receiver.hook(500, 404, 500)
    async with core(tmp_path, *HOME) as gateway:
        asked = await gateway.run("asker")
        await register(gateway, asked, hook)
        await gateway.reply(asked, "Ada")
        await drained(gateway)
    assert states(hook) == ["input-required"] * 3 + ["completed"]


async def test_a_paused_task_is_not_due_and_one_sealed_with_another_key_is_dropped(tmp_path, receiver, caplog):
    told, untold = receiver.hook(), receiver.hook()
    async with core(tmp_path, *HOME) as gateway:
        await register(gateway, await gateway.run("asker"), told)
        await register(gateway, await gateway.run("asker"), untold, Vault("another key"))
        await drained(gateway)
    assert (states(told), untold.posts) == (["input-required"], [])
    assert "another secret key" in caplog.text


async def test_a_claim_is_given_once_and_one_that_lapsed_cannot_undo_its_successor(tmp_path):
    async with assembled(load_home(write_home(tmp_path, *HOME)), resident=False) as parts:
        gateway, rows = Core(parts), WebhookRows(parts.database)
        asked = await gateway.run("asker")
        seq = asked.task.seq
        await rows.put(Webhook(asked.task.id, "a", "lane", b"sealed", 0))
        assert await rows.soonest(9, ["lane"]) == []
        [due] = await rows.soonest(9, [])
        lapsed = await rows.claim(due, now() - 1)
        [held] = filter(None, await asyncio.gather(*(rows.claim(due, now() + HOUR) for _ in range(3))))
        await rows.release(replace(lapsed, delivered=1), 0)
        assert await rows.claim(due, now() + HOUR) is None

        await gateway.reply(asked, "Ada")
        await rows.release(replace(held, delivered=seq), 0)
        assert (await rows.claim(due, now() + HOUR)).delivered == seq, "the log grew during the delivery"


def test_back_off_doubles_from_a_second_to_an_hour():
    for attempts, wait in ((1, SECOND), (2, 2 * SECOND), (5, 16 * SECOND), (15, HOUR)):
        assert 0.8 * wait <= webhook_sender.back_off(attempts) <= 1.2 * wait


async def test_one_callers_slow_receivers_do_not_take_every_delivery(tmp_path, monkeypatch):
    monkeypatch.setattr(webhook_sender, "AT_ONCE", 4)
    monkeypatch.setattr(webhook_sender, "AT_ONCE_FOR_A_CALLER", 2)
    attempts = []

    async def never_answered(self, webhook):
        attempts.append(webhook.id)
        await asyncio.Event().wait()

    monkeypatch.setattr(webhook_sender.WebhookSender, "_deliver", never_answered)
    async with core(tmp_path, *HOME) as gateway:
        webhooks, hog = WebhookRows(gateway.parts.database), await gateway.run("asker")
        for number in range(8):
            await webhooks.put(Webhook(hog.task.id, "hog" + str(number), f"lane{number}", b"", 0))
        await gateway.run("counter", "1")
        await until(lambda: attempts)
        other = await gateway.run("asker", caller=Caller("bob"))
        await webhooks.put(Webhook(other.task.id, "other", "its lane", b"", 0))
        await gateway.run("counter", "1")
        await until(lambda: "other" in attempts)
        assert len(attempts) == 3
