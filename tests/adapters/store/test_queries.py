"""Queries that the gateway's other tests reach on one store only, or with few of their filters."""

from itertools import product

import pytest

from isthmus.adapters.store.notes import NoteRows
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.kinds.model.memory import Note
from isthmus.gateway.storage.tasks import Query
from isthmus.gateway.tasks.states import State
from tests.support.core import ADMIN, ALICE, core
from tests.support.homes import python_card

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("store")]

CARDS = {name: python_card(name, price_per_call_usd=0.01) for name in ("echo", "failer", "asker")}


async def test_every_mix_of_filters_finds_and_counts_the_same_tasks_as_a_plain_search(tmp_path):
    async with core(tmp_path, CARDS) as gateway:
        starts = product(CARDS, (ALICE, Caller("bob")), ("one", "two"))
        tasks = [(await gateway.run(card, caller=who, context_id=context)).task for card, who, context in starts]
        tasks.sort(key=lambda task: (task.updated_at, task.id), reverse=True)
        store, states = gateway.gateway.services.store, (None, State.COMPLETED, State.FAILED, State.INPUT_REQUIRED)
        for caller, card, context, state, skipped in product(
            (None, "bob"), (None, *CARDS), (None, "two"), states, (0, 3)
        ):
            before = (tasks[skipped - 1].updated_at, tasks[skipped - 1].id) if skipped else None
            query = Query(caller=caller, card=card, context_id=context, state=state, before=before, changed_after=1)
            expected = [
                task.id
                for task in tasks[skipped:]
                if caller in (None, task.caller.name) and card in (None, task.agent)
                if context in (None, task.context_id) and state in (None, task.state)
            ]
            assert [task.id for task in await store.find(query)] == expected
            assert await store.count(query, 5) == min(len(expected), 5)


async def test_spend_is_reported_in_whole_numbers(tmp_path):
    budget = {"budgets": [{"per": "caller", "period": "month", "max_cost_usd": 1}]}
    async with core(tmp_path, CARDS, {"default": budget}) as gateway:
        done, oversight = await gateway.run("echo"), gateway.gateway.oversight
        for viewer in (ALICE, ADMIN):
            [spend], [charge] = await oversight.spend(viewer), await oversight.charges(viewer, done.task.id)
            amounts = [spend.cost, charge.amount, (await oversight.budgets(viewer))[0].balance.spent]
            assert [repr(amount) for amount in amounts] == ["10000000"] * 3


async def test_a_held_task_is_picked_up_once(tmp_path):
    async with core(tmp_path, CARDS) as gateway:
        asked = await gateway.run("asker")
        await gateway.tasks.hold(asked.task, "a call")
        assert (await gateway.tasks.pick_up(ALICE, "a call")).task.id == asked.task.id
        assert await gateway.tasks.pick_up(ALICE, "a call") is None


async def test_notes_are_replaced_and_removed(database):
    notes = NoteRows(database)
    for title, text in [("b", "old"), ("a", "gone"), ("C", "kept"), ("b", "new"), ("a", "")]:
        await notes.put("alice", "card", Note(title, text, False))
    assert [(note.title, note.text) for note in await notes.all("alice", "card")] == [("C", "kept"), ("b", "new")]
    assert await notes.all("bob", "card") == []
