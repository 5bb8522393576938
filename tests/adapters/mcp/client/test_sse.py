import pytest
from starlette.responses import Response

from isthmus.gateway.tasks.parts import Data
from tests.support.core import core, outcome
from tests.support.protected_remote import ProtectedRemote

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(("transport", "path"), [("sse", "/sse"), ("sse", "/events"), ("http", "/sse")])
async def test_the_transport_is_found_whatever_the_path_suggests(tmp_path, monkeypatch, transport, path):
    monkeypatch.setenv("TEST_KEY", "k-123456")
    with ProtectedRemote(transport, protected=False, path=path) as remote:
        card = remote.card(headers_env={"X-API-Key": "TEST_KEY"}, headers={"X-Team": "blue"})
        async with core(tmp_path, {"notes": card}) as gateway:
            assert outcome(await gateway.run("notes.write", Data({"text": "milk"}))) == ("completed", "done")
            assert (await gateway.run("notes.read", Data({}))).text == "Notes of anybody: milk"
    assert {(each["x-api-key"], each["x-team"]) for each in remote.headers} == {("k-123456", "blue")}


async def test_a_message_that_is_turned_away_fails_its_own_call_alone(tmp_path):
    with ProtectedRemote("sse", protected=False) as remote:
        async with core(tmp_path, {"notes": remote.card()}) as gateway:
            await gateway.run("notes.read", Data({}))
            remote.instead["/messages/"] = Response("The plan has run out.", 403, media_type="text/plain")
            refused = await gateway.run("notes.read", Data({}))
            assert outcome(refused) == ("rejected", "error") and "HTTP 403: The plan has run out" in refused.note
            remote.instead.clear()
            assert outcome(await gateway.run("notes.read", Data({}))) == ("completed", "done")


async def test_messages_are_posted_to_no_other_origin(tmp_path):
    with ProtectedRemote("sse", protected=False) as remote, ProtectedRemote("sse", protected=False) as other:
        event = f"event: endpoint\ndata: {other.origin}/messages/\n\n"
        remote.instead["/sse"] = Response(event, media_type="text/event-stream")
        async with core(tmp_path, {"notes": remote.card()}) as gateway:
            assert "on another origin" in (await gateway.run("notes.read", Data({}))).note
    assert not other.headers


async def test_the_limit_on_size_is_for_each_answer_and_not_for_the_session(tmp_path):
    with ProtectedRemote("sse", protected=False) as remote:
        async with core(tmp_path, {"notes": remote.card()}, settings={"limits": {"remote_bytes": 20_000}}) as gateway:
            await gateway.run("notes.write", Data({"text": "milk " * 1500}))
            for _ in range(5):
                assert outcome(await gateway.run("notes.read", Data({}))) == ("completed", "done")
            await gateway.run("notes.write", Data({"text": "eggs " * 4000}))
            assert "limits.remote_bytes" in (await gateway.run("notes.read", Data({}))).note
