"""Erasing text from the audit trail keeps its chain, and does not become a way to edit it unseen."""

import pytest

from isthmus.adapters.store.audit import AuditRows
from isthmus.adapters.store.erasure import trail as erasing
from isthmus.adapters.store.erasure.trail import TrailEraser
from isthmus.gateway.audit.chain import Broken, fingerprint, in_place_of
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


@pytest.mark.parametrize("copies", [0, 1, 2])
async def test_a_forged_erasure_never_passes_under_a_lodged_head(database, trail, copies):
    first, second, *_, last = await records(trail)
    forged = in_place_of(first.link, second.link, second.body.replace(b"bob", b"eve"))
    await database.execute(EDIT, 2, forged)
    for _ in range(copies):
        await database.execute("INSERT INTO audit (at, body) VALUES (2, $1)", forged)
    await trail.append([Record("forgotten", "alice", detail={"erased": [fingerprint(forged)]})])
    await trail.seal()
    with pytest.raises(Broken, match="out of record 2, for the caller 'alice'"):
        await trail.verify(last.link)


async def test_erasing_does_not_vouch_for_an_edit_that_claims_to_be_an_erasure(database, trail):
    first, second, *_ = await records(trail)
    await database.execute(EDIT, 2, in_place_of(first.link, second.link, second.body.replace(b"bob", b"eve")))
    await TrailEraser(database, "alice").erase({})
    assert b"zebra" not in (await records(trail))[1].body
    with pytest.raises(Broken, match="Record 2 has been edited"):
        await trail.verify()


@pytest.mark.parametrize("erased", [None, 5, [[]]])
async def test_a_malformed_record_of_an_erasure_is_named(trail, erased):
    await trail.append([Record("forgotten", "alice", detail={"erased": erased})])
    await trail.seal()
    with pytest.raises(Broken, match="Record 6 is not a record"):
        await trail.verify()


async def test_an_erasure_during_a_check_is_no_alarm(database, trail, monkeypatch):
    read = trail.sealed

    async def read_after_erasing():
        monkeypatch.setattr(trail, "sealed", read)
        await TrailEraser(database, "alice").erase({})
        async for sealed in read():
            yield sealed

    monkeypatch.setattr(trail, "sealed", read_after_erasing)
    assert (await trail.verify()).count == 6


async def test_pruning_during_an_erasure_leaves_the_chain_whole(database, trail, monkeypatch):
    read = AuditRows.sealed

    async def read_after_pruning(self):
        await trail.prune(3)
        async for sealed in read(self):
            yield sealed

    monkeypatch.setattr(AuditRows, "sealed", read_after_pruning)
    await TrailEraser(database, "alice").erase({})
    assert (await trail.verify()).count == 5
