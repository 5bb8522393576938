"""Who runs what, with several gateways on one database."""

import asyncio

import pytest

from isthmus.gateway.clock import SECOND, now
from isthmus.gateway.errors import Unavailable
from isthmus.gateway.models.calls import Call, CallRequest
from isthmus.gateway.policy.ledger import Charge, Payer
from isthmus.gateway.runner import standby
from isthmus.gateway.runner.crash_loops import HEAD_START, CrashLoopGuard, likeliest_first
from isthmus.gateway.storage.tasks import Change
from isthmus.gateway.tasks.events import Step
from isthmus.gateway.tasks.leases import Fenced, Lease, Ownership, RunState
from tests.support import crash_agents
from tests.support.core import ALICE, core, outcome, until
from tests.support.homes import claude_card, eventually, python_card
from tests.support.model_server import Hang, Use
from tests.support.replicas import rows

pytestmark = pytest.mark.anyio

CARDS = {name: python_card("waiter") for name in ("waiter", "spare")}


async def run_state(gateway, view):
    return (await gateway.gateway.services.store.run_states([view.task.id]))[view.task.id]


async def give(gateway, view, ownership):
    def decide(preempted):
        preempted.change.ownership = ownership
        return True

    await gateway.gateway.scheduler.preempt(view.task.id, decide)


async def test_a_replaced_owner_can_neither_write_nor_spend_nor_renew(store, tmp_path):
    async with core(tmp_path, CARDS, settings={"lease_seconds": 3600}) as old, core(tmp_path) as new:
        view = await old.start("waiter", str(tmp_path / "go"))
        await until((tmp_path / "go.started").exists)
        services, stale = old.gateway.services, Lease(view.task.id, 1)
        await give(new, view, new.gateway.scheduler.ownership())
        change = Change()
        change.log(view.task, Step("late", True))
        with pytest.raises(Fenced):
            await services.store.commit(stale, 99, change)
        charge = Charge(id="c", at=now(), payer=Payer("alice", (), ("waiter",)), tasks=(), model="", amount=1)
        with pytest.raises(Fenced):
            await services.budgets.ledger.reserve(stale, charge, 1, [])
        due_at = (await run_state(new, view)).ownership.due_at
        await services.store.renew([stale], due_at + 1)
        await services.store.renew([Lease(view.task.id, 2)], due_at - 1)
        assert (await run_state(new, view)).ownership.due_at == due_at

        await until(lambda: not old.gateway.scheduler.running)
        (tmp_path / "go").touch()
        assert (await old.settled(view)).text == "released"
        assert "late" not in await services.store.steps(view.task.id)


async def test_a_process_takes_over_only_what_it_has_the_card_and_the_key_for(store, tmp_path, model, monkeypatch):
    cards = CARDS | {
        "model": claude_card(model),
        "boss": python_card("delegator", tools=["model"], options={"to": "model"}),
    }
    model.script(Hang())
    async with core(tmp_path, cards) as first:
        keyless = await first.start("boss")
        await until(lambda: model.requests, 90)
        cardless = await first.start("waiter", str(tmp_path / "go"))
        await until((tmp_path / "go.started").exists)
        runnable = await first.start("spare", str(tmp_path / "go"))
    (tmp_path / "go").touch()
    (tmp_path / "cards" / "waiter.yaml").unlink()
    monkeypatch.delenv("TEST_MODEL_KEY")
    async with core(tmp_path) as second:
        assert outcome(await second.settled(runnable)) == ("completed", "done")
        assert [(await run_state(second, view)).ownership.owner for view in (keyless, cardless)] == [None, None]
    monkeypatch.setenv("TEST_MODEL_KEY", model.key)
    async with core(tmp_path, cards) as third:
        assert [(await third.settled(view)).text for view in (keyless, cardless)] == ["model said: OK", "released"]


async def test_a_commit_whose_answer_was_lost_is_stored_once(store, tmp_path, model, monkeypatch):
    cards = {"model": claude_card(model, tools=["asker"]), "asker": python_card("asker", price_per_call_usd=0.01)}
    budget = {"budgets": [{"per": "all", "period": "month", "max_cost_usd": 10}]}
    model.script(Use(("asker", {"message": "Hello"})), "Done.")
    async with core(tmp_path, cards, {"default": budget}) as gateway:
        services = gateway.gateway.services

        def forgetful(write):
            """Every write is stored, and its first caller is told that it was not."""
            told = set()

            async def call(lease, which, *rest):
                result = await write(lease, which, *rest)
                if (key := (lease, getattr(which, "id", which))) not in told:
                    told.add(key)
                    raise Unavailable("The connection was lost.")
                return result

            return call

        monkeypatch.setattr(services.store, "commit", forgetful(services.store.commit))
        monkeypatch.setattr(services.budgets.ledger, "reserve", forgetful(services.budgets.ledger.reserve))
        done = await gateway.reply(await gateway.run("model"), "Ada")
        assert (outcome(done), done.text, len(model.requests)) == (("completed", "done"), "Done.", 2)
        spent = model.bill + 10_000_000
        assert (await gateway.tasks.get(ALICE, done.task.id)).task.usage.cost == spent
        assert await gateway.parts.database.rows("SELECT spent, reserved FROM accounts") == [(spent, 0)]


async def test_no_model_is_called_until_its_reservation_is_stored(tmp_path, model, monkeypatch):
    async with core(tmp_path, {"model": claude_card(model)}) as gateway:
        refusals = []

        async def away(*_):
            refusals.append(True)
            raise Unavailable("The database is away.")

        with monkeypatch.context() as patch:
            patch.setattr(gateway.gateway.services.budgets.ledger, "reserve", away)
            view = await gateway.start("model")
            await until(lambda: len(refusals) > 3, 90)
            assert not model.requests
        assert (await gateway.settled(view)).text == "OK"


async def test_an_owner_keeps_its_run_when_another_process_is_first_to_find_room_on_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(standby, "STUCK", 0)  # Its connection would find the disk full too.
    async with core(tmp_path, CARDS, settings={"lease_seconds": 1}) as owner, core(tmp_path) as other:
        view = await owner.start("waiter", str(tmp_path / "go"))
        await until((tmp_path / "go.started").exists)
        store, tried, room = other.gateway.services.store, asyncio.Event(), asyncio.Event()

        def after(event, write):
            async def call(*arguments):
                if not event.is_set():
                    if event is tried:
                        tried.set()
                    raise Unavailable("The disk is full.")
                result = await write(*arguments)
                room.set()
                return result

            return call

        monkeypatch.setattr(owner.gateway.services.store, "renew", after(room, owner.gateway.services.store.renew))
        for name in ("preempt", "renew"):
            monkeypatch.setattr(store, name, after(tried, getattr(store, name)))
        await until(room.is_set)
        (tmp_path / "go").touch()
        assert (await run_state(other, view)).fence == 1
        assert (await owner.settled(view)).text == "released"


@pytest.mark.parametrize("when", ["midway", "last"])
async def test_a_run_whose_write_can_never_be_stored_fails_and_is_not_repeated(tmp_path, monkeypatch, when):
    cards = {"stepper": python_card("stepper", file=crash_agents.__file__)}
    async with core(tmp_path, cards, settings={"lease_seconds": 0.5, "max_attempts": 1}) as gateway:
        store, path = gateway.gateway.services.store, tmp_path / "work"
        commit = store.commit

        async def choosy(lease, number, change):
            if when == "midway" or change.tasks[lease.root_id].state.finished:
                raise ValueError("It cannot be encoded.")
            await commit(lease, number, change)

        monkeypatch.setattr(store, "commit", choosy)
        path.touch()
        done = await gateway.run("stepper", str(path))
    assert (outcome(done), len(crash_agents.notes(path, "first"))) == (("failed", "error"), 1)
    assert "could not be stored" in done.note


async def test_a_model_call_served_for_another_process_does_not_expire_while_the_loop_is_held(store, tmp_path):
    async with core(tmp_path, CARDS, settings={"lease_seconds": 1}) as gateway:
        calls = gateway.gateway.services.calls
        calls.ask(Call("elsewhere", CallRequest(id="c", api="anthropic", model="m", input_tokens=1)))
        await calls.write()
        later = now() + 2 * SECOND
        eventually(lambda: rows(tmp_path, store, f"SELECT 1 FROM model_calls WHERE expires_at > {later}"))


def orphan(root_id, attempts):
    return RunState(root_id, "agent", 1, Ownership(owner="dead", due_at=0, attempts=attempts), None)


def test_runs_that_met_one_or_two_crashes_all_start_at_once():
    guard = CrashLoopGuard()
    assert all(guard.admits(orphan(name, attempts), 0, 5) for name in "abc" for attempts in (0, 1))


def test_suspects_start_apart_the_likeliest_first():
    due = sorted([orphan("a", 2), orphan("c", 2), orphan("b", 3)], key=likeliest_first, reverse=True)
    assert [each.root_id for each in due] == ["b", "c", "a"]
    guard = CrashLoopGuard()
    assert [guard.admits(each, 0, 5) for each in due] == [True, False, False]
    assert [guard.admits(each, HEAD_START, 5) for each in due[1:]] == [True, False]


async def test_the_likeliest_suspect_starts_first_even_if_its_lease_is_the_last_to_lapse(store, tmp_path):
    async with core(tmp_path, CARDS, settings={"lease_seconds": 4, "max_attempts": 2}) as gateway:
        views = [await gateway.start("waiter", str(tmp_path / name)) for name in "ab"]
        earlier, later = sorted(views, key=lambda view: view.task.id)
        await until(lambda: len(list(tmp_path.glob("*.started"))) == 2)
        died = now()
        await give(gateway, later, Ownership(owner="dead", due_at=died + 3 * SECOND // 2, attempts=1))
        await give(gateway, earlier, Ownership(owner="dead", due_at=died, attempts=1))
        async with asyncio.timeout(30):
            while (made := [(await run_state(gateway, view)).ownership.attempts for view in (earlier, later)]) == [
                1,
                1,
            ]:
                await asyncio.sleep(0.02)
        assert made == [1, 2]


async def test_a_suspect_does_not_wait_for_the_end_of_another_runs_hold(store, tmp_path):
    async with core(tmp_path, CARDS, settings={"lease_seconds": 3600}) as gateway:
        held, dropped = [await gateway.start("waiter", str(tmp_path / name)) for name in "ab"]
        await until(lambda: len(list(tmp_path.glob("*.started"))) == 2)
        await gateway.gateway.services.store.hold(held.task.id, "a call", now() + 600 * SECOND)
        await give(gateway, held, Ownership(owner="alive", due_at=now() + 3600 * SECOND))
        await give(gateway, dropped, Ownership(owner="alive", due_at=now(), attempts=2))
        async with asyncio.timeout(30):
            while (ownership := (await run_state(gateway, dropped)).ownership).owner == "alive":
                await asyncio.sleep(0.02)
        assert (ownership.owner, ownership.attempts) == (gateway.gateway.services.process, 3)


def test_a_last_attempt_runs_without_other_suspects_until_it_finishes_a_step():
    guard = CrashLoopGuard()
    assert guard.admits(orphan("a", 4), 0, 5)
    guard.review({"a": orphan("a", 5)})
    assert not guard.admits(orphan("b", 4), 100 * HEAD_START, 5)
    guard.review({"a": orphan("a", 0)})
    assert guard.admits(orphan("b", 4), 100 * HEAD_START, 5)
