"""One card's or caller's backlog does not queue the others."""

import asyncio
import sys
import threading
from contextlib import asynccontextmanager

import pytest

from isthmus.gateway.clock import now
from isthmus.gateway.fairness import FairSemaphore
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.kinds.python import threads
from isthmus.gateway.policy.queue import BudgetQueue
from isthmus.gateway.runner import scheduler
from isthmus.gateway.tasks.leases import Lease, Ownership, RunState
from tests.support import blocking_agents, programs
from tests.support.core import core, outcome, until
from tests.support.crash_agents import notes
from tests.support.homes import python_card

pytestmark = pytest.mark.anyio

BOB = Caller("bob")
WAYS = ("in_step", "in_thread", "in_executor")
CARDS = {name: python_card(name, file=blocking_agents.__file__) for name in WAYS}
CARDS |= {"other": CARDS["in_step"], "waiter": python_card("waiter")}


@asynccontextmanager
async def blocked(gateway, agent, path, count):
    try:
        views = [await gateway.start(agent, str(path)) for _ in range(count)]
        await until(lambda: len(notes(path, "began")) >= threads.THREADS)
        yield
    finally:
        path.touch()
    assert {outcome(await gateway.settled(view)) for view in views} == {("completed", "done")}


@pytest.mark.parametrize("agent", WAYS)
async def test_blocking_work_holds_up_only_its_own_card(tmp_path, agent):
    async with core(tmp_path, CARDS) as gateway, blocked(gateway, agent, tmp_path / "go", 40), asyncio.timeout(30):
        assert outcome(await gateway.run("other", str(tmp_path))) == ("completed", "done")
        (tmp_path / "cards" / "other.yaml").unlink()
        await until(lambda: gateway.gateway.catalog.card("other") is None)


async def test_what_the_gateway_does_for_an_agent_does_not_wait_for_that_agents_threads(tmp_path, monkeypatch):
    cards = {"crowded": python_card("crowded", file=blocking_agents.__file__, tools=["probe"])}
    async with core(tmp_path, cards | {"probe": python_card("echo")}) as gateway:
        versions = gateway.gateway.services.card_versions
        keep = versions.keep

        async def keep_after_a_thread(card):
            await asyncio.to_thread(int)
            await keep(card)

        monkeypatch.setattr(versions, "keep", keep_after_a_thread)
        assert outcome(await gateway.run("crowded", str(tmp_path / "go"))) == ("completed", "done")


async def test_a_slow_import_holds_up_only_its_own_card(tmp_path):
    go, slow = tmp_path / "go", tmp_path / "slow.py"
    slow.write_text(f"from tests.support.blocking_agents import _block, in_step\n_block({str(go)!r})\n")
    async with core(tmp_path, CARDS | {"slow": python_card("in_step", file=slow)}) as gateway:
        try:
            await gateway.start("slow", str(go))
            await until(lambda: notes(go, "began"))
            assert outcome(await gateway.run("other", str(tmp_path))) == ("completed", "done")
        finally:
            go.touch()


def test_a_cards_threads_serve_callers_in_turn(monkeypatch):
    monkeypatch.setattr(threads, "THREADS", 1)
    pool, go, order = threads.CardThreads("card"), threading.Event(), []
    pool.submit("", go.wait)
    futures = [pool.submit(name, lambda name=name: order.append(name)) for name in "aaaabbc"]
    assert futures.pop(1).cancel()
    go.set()
    for future in futures:
        future.result(30)
    assert "".join(order) == "abcbaa"


async def test_a_cards_processes_serve_callers_in_turn(tmp_path):
    command = [sys.executable, programs.__file__, "linger"]
    card = {"kind": "command", "description": "A program.", "command": command, "max_processes": 1}
    async with core(tmp_path, {"one": card}) as gateway:
        views = []
        for name in ("first", "second", "never", "never"):
            views.append(await gateway.start("one", str(tmp_path / name)))
        late = await gateway.start("one", str(tmp_path / "first"), caller=BOB)
        await until((tmp_path / "first.pids").exists)
        for name in ("first", "second"):
            (tmp_path / name).touch()
        assert (await gateway.settled(late)).text == "released"


async def test_a_crowded_budget_serves_callers_in_turn():
    queue, order = BudgetQueue(None), []

    async def ask(caller):
        async with queue.line((), caller):
            await asyncio.sleep(0)
            order.append(caller)

    await asyncio.gather(*map(ask, "aaaabb"))
    assert ("".join(order), queue.crowded(())) == ("aababa", False)


@pytest.mark.parametrize("when", ["waiting", "chosen"])
async def test_a_waiter_that_is_canceled_passes_its_turn_on(when):
    semaphore = FairSemaphore(1)

    async def wait():
        async with semaphore.held("a"):
            return True

    async with semaphore.held("a"):
        first, second = asyncio.create_task(wait()), asyncio.create_task(wait())
        await asyncio.sleep(0)
        if when == "waiting":
            first.cancel()
    first.cancel()
    assert await asyncio.wait_for(second, 30)
    assert not semaphore.locked()


async def test_a_serial_queue_serves_callers_in_turn_and_its_first_stays_first(store, tmp_path):
    async with core(tmp_path, CARDS) as gateway:
        serial, names = gateway.gateway.services.serial, {}

        async def join(*labels):
            for label in labels:
                view = await gateway.start("waiter", str(tmp_path / "go"), caller=Caller(label[0]))
                names[view.task.id] = label
                for _ in range(2):
                    await serial.join("card", view.task.id)

        async def queue():
            return " ".join(names[each.task_id] for each in await serial.tasks("card"))

        await join("a1", "a2", "a3", "a4", "b1", "b2", "c1")
        assert await queue() == "a1 a2 b1 c1 a3 b2 a4"
        gone = list(names)[:2]
        await serial.leave(gone, Lease(gone[0], 1))
        await join("d1")
        assert await queue() == "b1 c1 a3 b2 d1 a4"
        (tmp_path / "go").touch()


async def test_take_overs_go_a_round_at_a_time_and_each_card_has_its_turn(tmp_path, monkeypatch):
    async with core(tmp_path, CARDS) as gateway:
        agents = ["other"] + ["waiter"] * 3 * scheduler.AT_ONCE
        due = [RunState(f"{n:04}", agent, 1, Ownership(due_at=now()), None) for n, agent in enumerate(agents)]
        taken = []

        async def preempt(root_id, decide):
            taken.append(root_id)

        monkeypatch.setattr(gateway.gateway.scheduler, "preempt", preempt)
        await gateway.gateway.scheduler._attend_due(due)
    assert (len(taken), "0000" in taken) == (scheduler.AT_ONCE, True)
