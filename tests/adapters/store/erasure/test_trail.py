"""Erasing text from the audit trail keeps its chain, and does not become a way to edit it unseen."""

import pytest

from isthmus.adapters.store.audit import AuditRows
from isthmus.adapters.store.erasure import trail as erasing
from isthmus.adapters.store.erasure.trail import TrailEraser
from isthmus.gateway.audit.chain import Broken, in_place_of
from isthmus.gateway.audit.records import Record
from isthmus.gateway.clock import now

pytestmark = pytest.mark.anyio

EDIT = "UPDATE audit SET body = $2 WHERE position = $1"


@pytest.fixture
async def trail(database):
    trail = AuditRows(database)
    await trail.append(
        [
            Record("started", "alice", at=1),
            Record("decided", "alice", detail={"by": "bob", "note": "zebra"}, at=2),
            Record("decided", "bob", detail={"by": "alice", "note": "zebra"}, at=3),
            Record("refused", "alice", detail={"why": "invalid", "reason": "zebra"}, at=4),
            Record("decided", "bob", detail={"by": "eve", "note": "alice"}, at=5),
        ]
    )
    await trail.seal()
    return trail


async def records(trail):
    return [sealed async for sealed in trail.sealed()]


@pytest.mark.parametrize("batch", [2, 2000])
async def test_the_chain_holds_through_erasing_twice_and_pruning(database, trail, monkeypatch, batch):
    monkeypatch.setattr(erasing, "BATCH", batch)
    before = await records(trail)
    for caller in ("alice", "alice", "eve"):
        await TrailEraser(database, caller).erase({})
        after = await records(trail)
        assert [each.link for each in after[:5]] == [each.link for each in before]
        assert (b"zebra" in b"".join(each.body for each in after), after[4] == before[4]) == (False, caller != "eve")
        await trail.verify()
    for time in (3, now() + 1):
        assert await trail.prune(time)
        await trail.verify()


async def test_a_lodged_head_from_before_an_erased_record_or_after_its_erasure_holds(database, trail):
    first, *_, last = await records(trail)
    await TrailEraser(database, "alice").erase({})
    await trail.verify(first.link)
    await trail.verify((await trail.verify()).head)
    with pytest.raises(Broken, match="record 6 says that `isthmus forget` has since taken text out of record 2"):
        await trail.verify(last.link)


async def test_an_edit_cannot_pass_for_an_erasure(database, trail):
    first, second, *_ = await records(trail)
    await database.execute(EDIT, 2, in_place_of(first.link, second.link, second.body.replace(b"bob", b"eve")))
    with pytest.raises(Broken, match="Record 2 has been edited, and no record says"):
        await trail.verify()


@pytest.mark.parametrize("edited_first", [False, True])
async def test_an_edit_before_or_after_an_erasure_still_shows(database, trail, edited_first):
    if not edited_first:
        await TrailEraser(database, "alice").erase({})
    await database.execute(EDIT, 2, (await records(trail))[1].body.replace(b"bob", b"eve"))
    await TrailEraser(database, "alice").erase({})
    assert b"zebra" not in (await records(trail))[1].body
    with pytest.raises(Broken, match="Record 2 has been edited"):
        await trail.verify()
