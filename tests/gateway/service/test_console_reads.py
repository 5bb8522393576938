"""What the console reads, on both stores."""

import pytest

from isthmus.adapters.store.review import _DECIDED, OPENING_BYTES, ReviewRows
from isthmus.gateway.errors import Forbidden
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.service import review as reviewing
from isthmus.gateway.storage.tasks import Query
from isthmus.gateway.tasks.parts import Data, File
from tests.support.core import ADMIN, ALICE, core
from tests.support.homes import python_card

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("store")]

CARDS = {"echo": python_card("echo"), "held": python_card("echo")}
POLICIES = {"held": {"match": {"agents": ["held"]}, "approval": {"when": "always"}}}


def review_of(gateway):
    return reviewing.Review(ReviewRows(gateway.parts.database), gateway.gateway.services.store, gateway.gateway.home)


async def test_a_first_message_is_read_however_large_it_is(tmp_path):
    async with core(tmp_path, CARDS) as gateway:
        messages = [
            ["Hi", Data({"n": 1})],
            [File("a.bin", bytes(10**5)), "unread"],
            *(["x" * n + "发\n" * 2000] for n in range(5)),
        ]
        tasks = [(await gateway.run("echo", *parts)).task for parts in messages]
        openings = await review_of(gateway).openings(tasks)
    short, file, *long = (openings[task.id] for task in tasks)
    assert (short, file) == ('Hi {"n":1}', "(file: a.bin)")
    for opening, [text] in zip(long, messages[2:], strict=True):
        assert text.startswith(opening) and 1000 < len(opening) < OPENING_BYTES


async def test_decisions_are_found_and_paged_for_those_whom_they_concern(tmp_path, monkeypatch, store):
    monkeypatch.setattr(reviewing, "BATCH", 2)
    async with core(tmp_path, CARDS, POLICIES) as gateway:
        review, bob = review_of(gateway), Caller("bob")
        views = [await gateway.run("held", caller=caller) for caller in (ALICE, bob, bob, ALICE, bob, bob, ALICE)]
        asked = views[0].task.status.waiting.approval
        for number, view in enumerate(views):
            await gateway.decide(view, approved=number > 0, note=str(number))
        first, before = await review.history(ALICE, None, 2)
        rest, end = await review.history(ALICE, before, 2)
        assert ([each.decision.note for each in first + rest], end) == (["6", "3", "0"], None)
        assert await review.history(Caller("root", admin=True, agents=("echo",)), None, 2) == ([], None)
        assert await review.decided_in(views[0].task) == rest
        found = [await review.decided(viewer, asked.id) for viewer in (ADMIN, ALICE, bob)]
        assert found == [(rest[0], asked), (rest[0], None), None]
        if store is None:
            assert "audit_decisions" in str(
                await gateway.parts.database.rows(f"EXPLAIN QUERY PLAN {_DECIDED} ORDER BY id")
            )


async def test_a_form_acts_once_and_a_scoped_token_gets_full_pages(tmp_path):
    async with core(tmp_path, CARDS, POLICIES) as gateway:
        started = [await gateway.run("echo", text, once=once) for text, once in ("a1", "a1", "a2", "b1")]
        assert len({view.task.id for view in started}) == 3
        for _ in range(4):
            await gateway.run("held")
        scoped = Caller("alice", agents=("echo",))
        first, before = await gateway.tasks.list(scoped, Query(limit=2))
        rest, end = await gateway.tasks.list(scoped, Query(limit=2, before=before))
        assert (len(first), len(rest), end, await gateway.tasks.count(scoped, Query())) == (2, 1, None, 3)
        reader = Caller("alice", role="auditor")
        for act in (gateway.start("echo", caller=reader), gateway.tasks.cancel(reader, first[0].id)):
            with pytest.raises(Forbidden, match="only reads"):
                await act
