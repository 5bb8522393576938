import pytest

from tests.support.notifications import Listener


@pytest.fixture(scope="module")
def listener():
    with Listener() as running:
        yield running


@pytest.fixture
def hook(listener, monkeypatch):
    """The address in HOOK, whose secret is in HOOK_SECRET."""
    return listener.hook(monkeypatch, "HOOK")
