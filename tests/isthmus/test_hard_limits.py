"""Each limit lets through what is at it, and names itself past it.

The limits on streams, registered clients, remotes and YAML are tested with the gate, grants, cards and the loader.
"""

import asyncio
import json
import re

import pytest

from isthmus.gateway.storage.feeds import RECENT
from tests.support.core import core, outcome, until
from tests.support.homes import python_card
from tests.support.oauth import bearer, web

pytestmark = pytest.mark.anyio


def body(parts=1, depth=1, size=0):
    data = json.loads('{"a":' * depth + "1" + "}" * depth)
    return json.dumps({"message": {"role": "user", "parts": [{"type": "data", "data": data}] * parts}}).ljust(size)


@pytest.mark.parametrize(
    ("name", "most", "at", "past"),
    [
        ("body_bytes", 500, body(size=500), body(size=501)),
        ("json_depth", 8, body(depth=4), body(depth=5)),
        ("parts", 3, body(parts=3), body(parts=4)),
    ],
    ids=["body_bytes", "json_depth", "parts"],
)
async def test_a_message(tmp_path, name, most, at, past):
    async with web(tmp_path, {"limits": {name: most}}) as site:
        headers = bearer(await site.token())
        taken, refused = [
            await site.http.post("/a2a/echo/tasks/send", content=each, headers=headers) for each in (at, past)
        ]
    assert taken.json()["status"] == "completed"
    assert refused.is_client_error and f"limits.{name}" in refused.text


async def test_waiting_tasks(tmp_path):
    async with core(tmp_path, {"asker": python_card("asker")}, settings={"limits": {"waiting_tasks": 2}}) as gateway:
        first, second, third = [await gateway.run("asker") for _ in range(3)]
        assert outcome(first)[0] == outcome(second)[0] == "input-required" and "limits.waiting_tasks" in third.note
        await gateway.reply(first, "Ann")
        assert outcome(await gateway.run("asker"))[0] == "input-required"


async def test_call_depth(tmp_path):
    cards = {name: python_card("delegator", tools=[to], options={"to": to}) for name, to in ("ab", "bc")}
    async with core(tmp_path, {**cards, "c": python_card("echo")}, settings={"limits": {"call_depth": 2}}) as gateway:
        assert outcome(await gateway.run("b")) == ("completed", "done")
        deep = await gateway.run("a")
        assert outcome(deep)[0] == "failed" and "limits.call_depth" in deep.note


async def test_a_reader_that_takes_nothing_stalls_no_run_and_loses_no_event(tmp_path):
    steps, reading, received = 3 * RECENT, asyncio.Event(), []
    async with web(tmp_path, cards={"counter": python_card("counter")}) as site:
        message = {"message": {"role": "user", "parts": [{"type": "text", "text": str(steps)}]}}
        unread, ended = asyncio.Queue(), []
        unread.put_nowait({"type": "http.request", "body": json.dumps(message).encode()})
        site.gateway.services.listeners.append(
            lambda change: ended.extend(r for r in change.records if r.kind == "ended")
        )

        async def send(event):
            if "body" in event:
                await reading.wait()
                received.append(event["body"])

        headers = [(b"host", b"localhost"), (b"authorization", f"Bearer {await site.token()}".encode())]
        scope = {"type": "http", "method": "POST", "path": "/a2a/counter/tasks/sendSubscribe", "query_string": b""}
        serving = asyncio.create_task(site.app({**scope, "headers": headers}, unread.get, send))
        await until(lambda: ended, 90)
        reading.set()
        await serving
    assert re.findall(rb'"step (\d+)"', b"".join(received)) == [b"%d" % number for number in range(1, steps + 1)]
