"""The moments at which a client can leave, which only a test inside the process can hit."""

import asyncio

import httpx2
import pytest

from isthmus import create_app
from isthmus.adapters.mcp.server.holds import Holds
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.service.tasks import Request
from isthmus.gateway.storage.tasks import Query
from isthmus.gateway.tasks.parts import Message, Text
from tests.support.core import ALICE, core, outcome, until
from tests.support.homes import write_home
from tests.support.mcp_clients import gateway_cards, modern_request

pytestmark = pytest.mark.anyio


@pytest.fixture
async def rig(tmp_path):
    async with core(tmp_path / "home", gateway_cards()) as running:
        holds, running.seen = Holds(running.gateway), []
        request = Request(agent="two_steps", message=Message("user", (Text(str(tmp_path / "gate")),)))

        async def calling(caller):
            async with holds.started(caller, "the call", request) as view:
                running.seen.append(view)
                return await running.tasks.wait(view, 60)

        running.call = lambda caller=ALICE: asyncio.create_task(calling(caller))
        yield running


async def test_a_call_dropped_while_it_is_stored_is_picked_up_by_a_retry_right_behind_it(rig, tmp_path):
    first = rig.call()
    await asyncio.sleep(0)
    first.cancel()
    retry = rig.call()
    await until(lambda: rig.seen)
    (tmp_path / "gate").touch()
    assert outcome(await retry) == ("completed", "done")
    assert await rig.tasks.count(ALICE, Query()) == 1


async def test_a_retry_that_overtakes_the_news_of_the_drop_still_picks_the_task_up(rig, tmp_path):
    first = rig.call()
    await until(lambda: rig.seen)
    await asyncio.sleep(0.5)
    retry = rig.call()
    await asyncio.sleep(0)
    first.cancel()
    await until(lambda: len(rig.seen) == 2)
    (tmp_path / "gate").touch()
    assert (await retry).task.id == rig.seen[0].task.id


async def test_equal_calls_that_both_stay_are_two_tasks(rig, tmp_path):
    calls = [rig.call(), rig.call()]
    await until(lambda: len(rig.seen) == 2)
    (tmp_path / "gate").touch()
    assert len({view.task.id for view in await asyncio.gather(*calls)}) == 2


async def test_a_task_that_its_own_caller_does_not_pick_up_starts_no_further_step_and_is_canceled(
    rig, tmp_path, monkeypatch
):
    monkeypatch.setattr("isthmus.gateway.service.tasks.PICK_UP_WINDOW", 1500)
    first = rig.call()
    await until((tmp_path / "gate.one").exists)
    first.cancel()
    await asyncio.wait([first])
    other = rig.call(Caller("bob"))
    await until(lambda: len(rig.seen) == 2)
    await rig.tasks.cancel(Caller("bob"), rig.seen[1].task.id)
    await other
    (tmp_path / "gate").touch()
    assert outcome(await rig.settled(rig.seen[0])) == ("canceled", "canceled")
    assert not (tmp_path / "gate.two").exists()


async def test_a_traceparent_comes_from_the_meta_or_else_the_header(tmp_path):
    in_meta, in_header, zeros = (f"00-{digit * 32}-{digit * 16}-01" for digit in "ab0")
    app = create_app(write_home(tmp_path, gateway_cards()))
    async with app.running() as parts, httpx2.AsyncClient(transport=httpx2.ASGITransport(app)) as http:
        usual = {"Authorization": f"Bearer {await parts.gateway.tokens.create(ALICE)}", "traceparent": in_header}
        for given, expected in ((in_meta, in_meta), (zeros, in_header), (7, in_header)):
            body, headers = modern_request("tools/call", {"name": "echo", "arguments": {"message": "hi"}})
            body["params"]["_meta"]["traceparent"] = given
            reply = await http.post("http://127.0.0.1/mcp", json=body, headers=headers | usual)
            task_id = reply.json()["result"]["structuredContent"]["task_id"]
            assert (await parts.gateway.tasks.task(ALICE, task_id)).trace == expected
