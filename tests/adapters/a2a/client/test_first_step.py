"""Once a remote is known, the note that a message may have gone out is stored with the task itself."""

import pytest

from tests.support.core import core, until
from tests.support.remotes import Remote

pytestmark = pytest.mark.anyio


def sends(remote):
    return [seen for seen in remote.seen if "second" in str(seen.body)]


def after_creating(gateway, monkeypatch, action):
    store = gateway.gateway.services.store
    create = store.create

    async def watched(root, *rest):
        stored = await create(root, *rest)
        await action(root)
        return stored

    monkeypatch.setattr(store, "create", watched)


async def test_a_crash_after_that_commit_never_sends_the_message_again(tmp_path, monkeypatch):
    with Remote("1.0", streaming=False) as remote:
        async with core(tmp_path, {"far": remote.card()}, settings={"lease_seconds": 1}) as gateway:
            await gateway.run("far", "first")
            monkeypatch.setattr(gateway.gateway.scheduler, "start", lambda *_: None)
            view = await gateway.run("far", "second")
    assert (view.task.state, "may have acted" in view.note, sends(remote)) == ("failed", True, [])


async def test_a_shutdown_before_the_send_takes_the_note_back(tmp_path, monkeypatch):
    with Remote("1.0", streaming=False) as remote:
        async with core(tmp_path, {"far": remote.card()}) as first:
            scheduler = first.gateway.scheduler
            await first.run("far", "first")
            after_creating(first, monkeypatch, lambda root: scheduler.hand_over(1))
            view = await first.start("far", "second")
            await until(lambda: not scheduler.running)
        assert sends(remote) == []
        async with core(tmp_path) as second:
            assert (await second.settled(view)).task.state == "completed"
    assert len(sends(remote)) == 1
