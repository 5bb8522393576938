import asyncio
import gzip
import socket
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from aiohttp import web

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@asynccontextmanager
async def served(handler, allow=()):
    """A client, the URL of a loopback server, and the requests that it has had."""
    seen = []

    async def recording(request):
        seen.append(request)
        return await handler(request)

    runner = web.ServerRunner(web.Server(recording, handler_cancellation=True))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=512).start()
    outbound = Outbound(allow)
    try:
        yield outbound, f"http://127.0.0.1:{runner.addresses[0][1]}", seen
    finally:
        await outbound.close()
        await runner.cleanup()


async def fetch(outbound, url, **options):
    async with outbound.request("POST", url, body=b"{}", **{"guarded": False, "max_bytes": 1000} | options) as response:
        return response.status, await response.read()


async def hello(request):
    return web.Response(text="hello")


async def endless(request):
    response = web.StreamResponse()
    await response.prepare(request)
    await response.write(b"data: first\n\n")
    await asyncio.Event().wait()


async def test_no_redirect_cookie_or_netrc_is_used_and_the_connection_is_kept(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login someone password dummy\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))

    async def redirect(request):
        return web.Response(status=307, headers={"Location": "/other", "Set-Cookie": "a=b"})

    async with served(redirect) as (outbound, url, seen):
        for _ in range(2):
            assert await fetch(outbound, url.replace("127.0.0.1", "localhost")) == (307, b"")
        assert [request.path for request in seen] == ["/", "/"]
        assert not {"Cookie", "Authorization"} & set(seen[1].headers)
        assert seen[0].protocol is seen[1].protocol


async def test_the_cap_counts_decompressed_bytes_and_names_its_setting():
    async def packed(request):
        return web.Response(body=gzip.compress(bytes(100_000)), headers={"Content-Encoding": "gzip"})

    async with served(packed) as (outbound, url, _):
        assert await fetch(outbound, url, max_bytes=100_000) == (200, bytes(100_000))
        with pytest.raises(HttpError, match=r"more than 99,999 bytes \(limits\.example\)") as caught:
            await fetch(outbound, url, max_bytes=99_999, limit_name="limits.example")
        assert caught.value.permanent


async def test_a_post_on_a_connection_that_dies_is_not_sent_again():
    async def second_dies(request):
        if len(seen) == 2:
            request.transport.abort()
        return web.Response()

    async with served(second_dies) as (outbound, url, seen):
        await fetch(outbound, url)
        with pytest.raises(HttpError, match="broke off") as caught:
            await fetch(outbound, url)
        assert (len(seen), caught.value.unsent) == (2, False)


async def test_a_failed_connection_is_certainly_unsent_and_shows_no_secret():
    async with served(hello) as (outbound, url, _):
        with pytest.raises(HttpError, match="TLS") as caught:
            await fetch(outbound, url.replace("http:", "https:"))
        assert caught.value.unsent
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(HttpError) as caught:
            await fetch(outbound, f"http://me:secret@{place}/secret?secret")
        await outbound.close()
    assert str(caught.value).startswith(f"Could not connect to {place}")
    assert "secret" not in str(caught.value)
    assert caught.value.unsent


@pytest.mark.parametrize("limit", ["idle_seconds", "total_seconds"])
async def test_silence_times_out(limit):
    async with served(endless) as (outbound, url, _):
        with pytest.raises(HttpError, match="too long") as caught:
            await fetch(outbound, url, **{limit: 0.05})
        assert not caught.value.unsent


@pytest.mark.parametrize(
    "answer",
    [
        b"not http\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut",
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 3\r\n\r\nbad",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
    ],
)
async def test_a_broken_response_is_an_http_error(answer):
    async def broken(request):
        await request.read()
        request.transport.write(answer)
        request.transport.close()
        return web.Response()

    async with served(broken) as (outbound, url, _):
        with pytest.raises(HttpError, match=r"not valid HTTP|broke off"):
            await fetch(outbound, url)


async def test_a_malformed_chunk_in_the_middle_of_a_stream_does_not_hang():
    async with (
        served(endless) as (outbound, url, seen),
        outbound.request("GET", url, guarded=False, max_bytes=99, idle_seconds=1) as response,
    ):
        await response.chunk()
        seen[0].transport.write(b"zz\r\n")
        with pytest.raises(HttpError):
            await response.read()


async def test_open_streams_do_not_starve_each_other():
    async with served(endless) as (outbound, url, _), AsyncExitStack() as streams:
        for _ in range(110):
            response = await streams.enter_async_context(outbound.request("GET", url, guarded=False, max_bytes=99))
            events = response.events()
            assert (await anext(events)).data == b"first"
            await events.aclose()


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "127.1", "0x7f000001", "[::ffff:127.0.0.1]"])
async def test_a_guarded_request_never_reaches_loopback_even_with_a_connection_open(host):
    async with served(hello) as (outbound, url, seen):
        await fetch(outbound, url)
        await fetch(outbound, url.replace("127.0.0.1", "localhost"))
        with pytest.raises(HttpError, match="allow_private") as caught:
            await fetch(outbound, url.replace("127.0.0.1", host), guarded=True)
        assert (len(seen), caught.value.unsent, caught.value.permanent) == (2, True, True)


@pytest.mark.parametrize(("allow", "host"), [("localhost",) * 2, ("127.0.0.0/8", "localhost"), ("127.0.0.1",) * 2])
async def test_the_allow_list_lets_a_guarded_request_through(allow, host):
    async with served(hello, [allow]) as (outbound, url, _):
        assert await fetch(outbound, url.replace("127.0.0.1", host), guarded=True) == (200, b"hello")


@pytest.mark.parametrize("url", ["file:///x", "ws://localhost", "http://", "http://[", "http://localhost:99999", "x"])
async def test_only_http_urls_pass(url):
    with pytest.raises(HttpError, match="http or https"):
        Outbound().check(url, guarded=False)


async def test_a_header_cannot_hold_a_second_line():
    async with served(hello) as (outbound, url, seen):
        with pytest.raises(HttpError, match="header"):
            await fetch(outbound, url, headers={"Authorization": "a\r\nX: b"})
        assert not seen
