import pytest

from tests.support.metered import MeteredAgent


@pytest.fixture(scope="module")
def remote():
    with MeteredAgent() as running:
        yield running


@pytest.fixture
def agent(remote):
    remote.reset()
    remote.retries = 2
    yield remote
    remote.reset()
