import gc
from types import SimpleNamespace

import pytest

from isthmus.gateway import garbage


@pytest.fixture
def clock(monkeypatch):
    clock, callbacks, thresholds = SimpleNamespace(now=1000.0), gc.callbacks[:], gc.get_threshold()
    monkeypatch.setattr(garbage, "time", SimpleNamespace(monotonic=lambda: clock.now))
    gc.callbacks.clear()
    gc.set_threshold(700, 10, 10)
    yield clock
    gc.callbacks[:] = callbacks
    gc.set_threshold(*thresholds)


def are_put_off():
    gc.collect(0)
    assert gc.get_threshold()[:2] == (700, 10)
    return gc.get_threshold()[2] != 10


def test_full_collections_wait_for_the_work_and_a_while_after(clock):
    collections = garbage.FullCollections()
    with collections.put_off():
        with collections.put_off():
            pass
        clock.now += 2 * garbage.AFTERWARDS
        assert are_put_off()
    assert are_put_off()
    clock.now += garbage.AFTERWARDS + 1
    assert not are_put_off()


def test_work_that_never_ends_cannot_put_them_off_for_ever(clock):
    collections = garbage.FullCollections()
    with collections.put_off():
        clock.now += garbage.LONGEST + 1
        assert not are_put_off()
        with collections.put_off():
            assert not are_put_off()
        clock.now += garbage.AFTERWARDS
        with collections.put_off():
            assert are_put_off()
