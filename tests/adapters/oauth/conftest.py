import time

import pytest

from tests.support.issuer import Issuer


@pytest.fixture
def issuer():
    with Issuer() as running:
        yield running


@pytest.fixture
def later(monkeypatch):
    """Moves the clock of stored times forward by so many milliseconds."""

    def move(milliseconds):
        real = time.time_ns
        monkeypatch.setattr(time, "time_ns", lambda: real() + milliseconds * 1_000_000)

    return move


@pytest.fixture(autouse=True)
def nothing_is_remembered(monkeypatch):
    """Saves waiting out the second for which a credential is trusted. The gate's tests keep it."""
    monkeypatch.setattr("isthmus.gateway.identity.recent.TRUSTED_FOR", 0)
