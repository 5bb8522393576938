"""Through a real server. Tokens are revoked from another process."""

import asyncio
import html
import re
import socket
from contextlib import AsyncExitStack

import httpx2
import pytest
from mcp import Client
from mcp.client.oauth import BearerAuth

from isthmus.adapters.http import open_requests
from isthmus.adapters.http.heads import MOST_BYTES
from isthmus.adapters.http.refusals import PER_MINUTE
from isthmus.gateway.identity.recent import TRUSTED_FOR
from tests.support.core import until
from tests.support.homes import Server, isthmus, python_card, write_home
from tests.support.oauth import Connector, bearer, mint, sign_in, web

pytestmark = pytest.mark.anyio
STREAM = "/a2a/waiter/tasks/sendSubscribe"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    cards = {name: python_card(name) for name in ("echo", "waiter")}
    settings = {"limits": {"open_streams": 3, "body_bytes": 50_000}}
    with Server(write_home(tmp_path_factory.mktemp("home"), cards, settings=settings)) as running:
        yield running
        assert "Traceback" not in running.log and "ASGI" not in running.log


@pytest.fixture
async def http(server):
    async with httpx2.AsyncClient(base_url=server.url, timeout=60) as client:
        yield client


async def token_for(server, name, lifetime=None):
    return await asyncio.to_thread(mint, server.home, name, lifetime)


async def revoke(server, name):
    assert (await asyncio.to_thread(isthmus, server.home, "token", "revoke", name)).returncode == 0


def waiting_for(path):
    return {"message": {"role": "user", "parts": [{"type": "text", "text": str(path)}]}}


def test_a_revocation_is_noticed_within_two_seconds():
    assert TRUSTED_FOR + open_requests.INTERVAL <= 1.5


async def test_revoking_ends_that_callers_streams_and_blocked_calls_only(server, http, tmp_path):
    leaked, other = await token_for(server, "leaked"), await token_for(server, "other")
    await sign_in(http, leaked)
    granted = (await Connector(http).connect())["access_token"]
    calls = [(STREAM, leaked), (STREAM, granted), ("/a2a/waiter/tasks/send", leaked), (STREAM, other)]
    running = [
        asyncio.create_task(http.post(path, json=waiting_for(tmp_path / str(number)), headers=bearer(token)))
        for number, (path, token) in enumerate(calls)
    ]
    await until(lambda: len(list(tmp_path.glob("*.started"))) == 4)
    await revoke(server, "leaked")
    *streams, blocked = await asyncio.gather(*running[:3])
    assert all("waiting" in stream.text and "completed" not in stream.text for stream in streams)
    assert blocked.status_code == 401 and "revoked" in blocked.text
    assert 'error="invalid_token"' in blocked.headers["www-authenticate"]
    (tmp_path / "3").touch()
    assert "released" in (await running[3]).text


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_revoking_ends_an_mcp_call(server, tmp_path, mode):
    auth = BearerAuth(await token_for(server, mode))

    async def call():
        async with Client(f"{server.url}/mcp", auth=auth, mode=mode) as client:
            await client.call_tool("waiter", {"message": str(tmp_path / "a")})

    calling = asyncio.create_task(call())
    await until((tmp_path / "a.started").exists, 60)
    await revoke(server, mode)
    await until(calling.done)
    assert calling.exception()


async def test_expiry_ends_a_stream(server, http, tmp_path):
    response = await http.post(
        STREAM, json=waiting_for(tmp_path / "a"), headers=bearer(await token_for(server, "e", 3000))
    )
    assert response.status_code == 200 and "completed" not in response.text


async def test_open_streams_are_limited_and_closing_one_makes_room(server, http, tmp_path):
    headers = bearer(await token_for(server, "many"))
    async with AsyncExitStack() as stack:
        for number in range(3):
            stream = http.stream("POST", STREAM, json=waiting_for(tmp_path / str(number)), headers=headers)
            assert (await stack.enter_async_context(stream)).status_code == 200
        for name, accept in [("declared", "text/event-stream"), ("undeclared", "*/*")]:
            refused = await http.post(STREAM, json=waiting_for(tmp_path / name), headers=headers | {"Accept": accept})
            assert refused.status_code == 503 and "limits.open_streams" in refused.text
        assert (await http.post("/a2a/echo/tasks/send", json=waiting_for(""), headers=headers)).status_code == 200
        assert not (tmp_path / "declared.started").exists()
    async with asyncio.timeout(30):
        while (await http.post(STREAM, json=waiting_for(tmp_path), headers=headers)).status_code != 200:
            await asyncio.sleep(0.05)


@pytest.mark.parametrize("accept", ["text/event-stream", "*/*"])
async def test_of_a_crowd_that_asks_for_streams_at_once_those_refused_start_no_task(tmp_path, accept):
    async with web(tmp_path, {"limits": {"open_streams": 2}}, {"waiter": python_card("waiter")}) as site:
        headers = bearer(await site.token()) | {"Accept": accept}
        calls = [
            asyncio.create_task(site.http.post(STREAM, json=waiting_for(tmp_path / "a"), headers=headers))
            for _ in range(6)
        ]
        await until(lambda: sum(call.done() for call in calls) == 4)
        assert "limits.open_streams" in (await site.http.post("/mcp", headers=headers | {"Accept": "*/*"})).text
        (tmp_path / "a").touch()
        assert sorted(each.status_code for each in await asyncio.gather(*calls)) == [200] * 2 + [503] * 4
        assert len(await site.parts.database.scan("SELECT id FROM tasks")) == 2


@pytest.mark.parametrize("path", ["/a2a/echo/", "/mcp", "/approvals/x/approve", "/oauth/register", "/oauth/sign-in"])
@pytest.mark.parametrize(
    "start", [b"Content-Length: 9999999999\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\nffffff\r\n"]
)
def test_a_large_body_is_refused_before_it_has_all_been_sent(server, path, start):
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {server.token()}\r\n".encode()
    with socket.create_connection(("127.0.0.1", server.port), 60) as connection:
        connection.sendall(head + start + b" " * (50_001 if b"chunked" in start else 0))
        with connection.makefile("rb") as answer:
            assert b" 413 " in answer.readline()


async def test_refusals_are_audited_at_a_bounded_rate_and_without_the_token(tmp_path):
    async with web(tmp_path) as site:
        secret = "isth_" + "x" * 43
        for _ in range(3 * PER_MINUTE):
            await site.http.get(f"/{secret}/{secret}?access_token={secret}", headers=bearer(secret))
        await site.http.get("/approvals", headers={"Origin": "https://evil.example"})
        records = [str(record) for record in await site.records()]
    assert len(records) == PER_MINUTE + 1 and "forbidden" in records[-1]
    assert not any("xxxx" in record for record in records)


async def test_a_token_in_the_query_is_not_taken(tmp_path):
    async with web(tmp_path) as site:
        assert (await site.http.get("/approvals", params={"access_token": await site.token()})).status_code == 401


def test_an_endless_header_is_refused(server):
    with socket.create_connection(("127.0.0.1", server.port), 20) as connection, connection.makefile("rb") as answer:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX: ".ljust(MOST_BYTES + 1, b"x"))
        assert b" 431 " in answer.readline()


async def test_revoking_ends_a_console_page_that_waits_for_news(tmp_path):
    async with web(tmp_path, cards={"asker": python_card("asker")}) as site:
        await sign_in(site.http, token := await site.token())
        page = await site.http.get(f"/console/runs/{(await site.send(token, 'asker')).json()['id']}")
        waiting = asyncio.create_task(site.http.get(html.unescape(re.search(r'data-live="(.+?)"', page.text)[1])))
        assert not (await asyncio.wait([waiting], timeout=0.5))[0]
        await site.gateway.tokens.revoke("alice")
        assert "revoked" in (await waiting).text


async def test_a_message_may_have_as_many_parts_as_the_limit_and_no_more(tmp_path):
    async with web(tmp_path, {"limits": {"parts": 2}}) as site:
        headers = bearer(await site.token())
        bodies = [{"message": {"role": "user", "parts": [{"type": "text", "text": "a"}] * count}} for count in (2, 3)]
        fits, over = [await site.http.post("/a2a/echo/tasks/send", json=body, headers=headers) for body in bodies]
    assert (fits.status_code, over.status_code) == (200, 413) and "limits.parts" in over.text
