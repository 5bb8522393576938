import asyncio

import pytest

from isthmus.adapters.http.open_requests import OpenRequests
from isthmus.gateway.errors import Unauthenticated, Unavailable
from tests.support.core import until

pytestmark = pytest.mark.anyio


@pytest.fixture
async def open_requests(monkeypatch):
    monkeypatch.setattr("isthmus.adapters.http.open_requests.INTERVAL", 0.01)
    async with (watched := OpenRequests()).watching():
        yield watched


async def stay(open_requests, key, check):
    request = open_requests.begin()
    request.rests_on(key, check)
    with pytest.raises(TimeoutError):
        async with request.deadline:
            await asyncio.Event().wait()
    request.leave()
    return request.refusal


async def test_one_check_ends_two_thousand_requests_while_another_check_hangs(open_requests):
    checks = []

    async def revoked():
        checks.append(1)
        raise Unauthenticated("The token is revoked.")

    hanging = asyncio.create_task(stay(open_requests, "slow", asyncio.Event().wait))
    refusals = await asyncio.gather(*(stay(open_requests, "shared", revoked) for _ in range(2000)))
    assert len(set(refusals)) == 1 and len(checks) <= 2 and not hanging.done()
    hanging.cancel()


async def test_a_request_outlasts_a_short_outage_but_not_a_long_one(open_requests, monkeypatch):
    checks = []

    async def away():
        checks.append(1)
        raise Unavailable("The database is away.")

    staying = asyncio.create_task(stay(open_requests, "key", away))
    await until(lambda: len(checks) > 3)
    assert not staying.done()
    monkeypatch.setattr("isthmus.adapters.http.open_requests.PATIENCE", 0)
    assert "can no longer be checked" in str(await staying)
