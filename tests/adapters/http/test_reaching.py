"""Headers, proxies and private authorities. Every name here stands for a server of the test's own, on loopback."""

import asyncio
import base64
import socket
from contextlib import asynccontextmanager, suppress

import pytest
from starlette.responses import JSONResponse, Response
from yarl import URL

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.proxies import Proxies
from isthmus.gateway.config.problems import HomeError
from isthmus.gateway.tasks.parts import Data
from isthmus.wiring.files import load_home
from tests.support.certificates import private_authority
from tests.support.core import core, outcome
from tests.support.homes import isthmus, write_home
from tests.support.protected_remote import ProtectedRemote
from tests.support.remotes import Remote

pytestmark = pytest.mark.anyio

DONE = ("completed", "done")
KEY = "live-9f8e7d6c5b4a"


@pytest.fixture(autouse=True)
def surroundings(monkeypatch):
    for name in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)
    monkeypatch.setenv("PEER_KEY", f"{KEY}\n")


@pytest.fixture(scope="module")
def shared():
    with Remote("1.0") as remote:
        yield remote


@pytest.fixture
def agent(shared):
    shared.reset()
    return shared


@pytest.fixture
def names(monkeypatch):
    """`inside.test` is this machine, and no other name is looked up."""

    async def look_up(host, port, **options):
        if host != "inside.test":
            raise socket.gaierror
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port))]

    return lambda: monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", look_up)


@asynccontextmanager
async def relay(port, *, tls=None, heads=None, status=None):
    """Passes connections on to `port`. With `heads` it is a proxy, which notes each request and knows no other host."""
    serving = set()

    async def pipe(reader, writer):
        with suppress(OSError):
            while chunk := await reader.read(65536):
                writer.write(chunk)
        writer.close()

    async def serve(reader, writer):
        serving.add(asyncio.current_task())
        head = b"" if heads is None else await reader.readuntil(b"\r\n\r\n")
        if heads is not None:
            heads.append(head.decode())
        if status:
            writer.write(b"HTTP/1.1 %d No\r\nContent-Length: 0\r\n\r\n" % status)
            return writer.close()
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        if head.startswith(b"CONNECT"):
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        elif head:
            method, url, rest = head.split(b" ", 2)
            rest = rest.replace(b"\r\n", b"\r\nConnection: close\r\n", 1)
            to_server.write(b" ".join((method, URL(url.decode()).raw_path_qs.encode(), rest)))
        return await asyncio.gather(pipe(reader, to_server), pipe(from_server, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as server:
        yield server.sockets[0].getsockname()[1]
    await asyncio.gather(*serving)


async def test_fixed_headers_go_with_every_request(tmp_path, agent):
    keys = {"headers": {"X-Team": "blue", "User-Agent": "desk"}, "headers_env": {"X-API-Key": "PEER_KEY"}}
    with ProtectedRemote(protected=False) as server:
        async with core(tmp_path, {"far": agent.card(**keys), "notes": server.card(**keys)}) as gateway:
            assert outcome(await gateway.run("far")) == outcome(await gateway.run("notes.read", Data({}))) == DONE
    seen = [*server.headers, *(each.headers for each in agent.seen)]
    assert {(each["x-team"], each["x-api-key"], each["user-agent"]) for each in seen} == {("blue", KEY, "desk")}


@pytest.mark.parametrize(
    ("refusal", "cause"),
    [
        (JSONResponse({"error": {"message": f"Key {KEY} has expired"}}, 401), "HTTP 401: Key [withheld] has expired"),
        (JSONResponse({"detail": f"Key {KEY[:7]}*** is disabled"}, 403), "HTTP 403: Key [withheld] is disabled"),
        (
            Response(f"Got {base64.b64encode(f'key={KEY}; more'.encode()).decode()}", 403, media_type="text/plain"),
            "Got [withheld]",
        ),
        (
            Response(None, 403, {"WWW-Authenticate": 'Bearer error="insufficient_scope", scope="pay"'}),
            "needs the scope pay",
        ),
        (Response("<h1>Forbidden</h1>", 403, media_type="text/html"), "(HTTP 403)."),
    ],
)
async def test_a_refusal_is_reported_with_its_cause_and_no_secret(tmp_path, agent, refusal, cause):
    agent.instead["send"].append(refusal)
    async with core(tmp_path, {"far": agent.card(headers_env={"X-API-Key": "PEER_KEY"})}) as gateway:
        view = await gateway.run("far")
    assert outcome(view) == ("rejected", "error") and cause in view.note and KEY[:7] not in view.note


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"headers": {"X Team": "blue"}}, "not the name of an HTTP header"),
        ({"headers": {"X-Team": "blue\r\nX-Admin: 1"}}, "line break"),
        ({"headers": {"Content-Length": "1"}}, "sets by itself"),
        ({"headers": {"X-API-Key": "abc"}}, "looks like a secret"),
        ({"headers_env": {"Authorization": "PEER_KEY"}, "token_env": "PEER_KEY"}, "already sets"),
        ({"ca_file": "absent.pem"}, "cannot be read"),
        ({"ca_file": "far.yaml"}, "no certificate in PEM"),
        ({"oauth": {"grant": "exchange", "client_id": "a", "client_secret_env": "PEER_KEY"}}, '"token_url" under'),
        ({"oauth": {"grant": "user", "token_url": "https://a.example/token"}}, '"authorization_url" under'),
    ],
)
def test_a_key_that_cannot_work_is_named(tmp_path, agent, keys, problem):
    try:
        found = load_home(write_home(tmp_path, {"far": agent.card(**keys)})).catalog.warnings
    except HomeError as error:
        found = error.problems
    assert problem in "\n".join(map(str, found))


async def test_a_private_authority_counts_for_its_own_card_alone(tmp_path, agent):
    authority, tls = private_authority(tmp_path / "cards" / ".tls", "127.0.0.1")
    async with relay(agent.port, tls=tls) as port:
        url = f"https://127.0.0.1:{port}"
        cards = {"far": agent.card(url=url, ca_file=".tls/authority.pem"), "wary": agent.card(url=url)}
        async with core(tmp_path, cards) as gateway:
            assert outcome(await gateway.run("far")) == DONE
            note = (await gateway.run("wary")).note
        assert "certificate is not trusted" in note and "ca_file" in note
        ran = await asyncio.to_thread(isthmus, tmp_path, "run", "wary", "Hello", env={"SSL_CERT_FILE": str(authority)})
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_remote_is_reached_through_the_proxy(tmp_path, agent, monkeypatch, names, scheme):
    names()
    authority, tls = private_authority(tmp_path / "tls", "far.test")
    heads = []
    async with (
        relay(agent.port, tls=tls) as secure,
        relay(secure if scheme == "https" else agent.port, heads=heads) as proxy,
    ):
        monkeypatch.setenv(f"{scheme.upper()}_PROXY", f"http://me:pa%40ss@127.0.0.1:{proxy}")
        card = agent.card(url=f"{scheme}://far.test", ca_file=str(authority))
        async with core(tmp_path, {"far": card}) as gateway:
            assert outcome(await gateway.run("far")) == DONE
    assert heads and all("far.test" in head and base64.b64encode(b"me:pa@ss").decode() in head for head in heads)


@pytest.mark.parametrize(
    ("no_proxy", "url", "proxied"),
    [
        ("", "http://far.test", True),
        ("", "http://127.0.0.5:8000", False),
        ("other.test, .corp.test", "http://a.corp.test", False),
        ("corp.test", "http://notcorp.test", True),
        ("far.test:8080", "http://far.test:8080", False),
        ("far.test:8080", "http://far.test", True),
        ("10.0.0.0/8", "http://10.1.2.3", False),
        ("*", "http://far.test", False),
        ("a.test,*", "http://far.test", False),
        ("a.test *.corp.test", "http://a.corp.test", False),
        ("", "http://app.localhost", False),
    ],
)
def test_which_urls_go_round_the_proxy(monkeypatch, no_proxy, url, proxied):
    monkeypatch.setenv("http_proxy", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert Proxies().for_url(URL(url)) == ("http://proxy.test:3128" if proxied else None)


def test_a_socks_proxy_is_passed_over_with_a_warning(monkeypatch, caplog):
    monkeypatch.setenv("HTTPS_PROXY", "socks5://proxy.test:1080")
    assert Proxies().for_url(URL("https://far.test")) is None and "without the proxy" in caplog.text


async def fetched(url, *allowed, guarded=True):
    outbound = Outbound(allowed)
    try:
        async with outbound.request("GET", url, guarded=guarded, max_bytes=10**6) as response:
            return response.status
    except HttpError as error:
        return str(error)
    finally:
        await outbound.close()


async def test_a_callers_address_is_still_checked_and_the_proxy_gets_the_checked_one(agent, monkeypatch, names):
    names()
    heads, card = [], "/.well-known/agent-card.json"
    async with relay(agent.port, heads=heads) as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{proxy}")
        assert "not a public address" in await fetched(f"http://inside.test:{agent.port}{card}")
        assert "cannot be checked" in await fetched(f"http://unknown.test{card}")
        assert not heads
        assert await fetched(f"http://inside.test:{agent.port}{card}", "127.0.0.1") == 200
        assert await fetched(f"http://unknown.test{card}", "unknown.test") == 200
    assert heads[0].startswith(f"GET http://127.0.0.1:{agent.port}/") and "Host: inside.test" in heads[0]


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_proxy_that_fails_is_named_without_its_password(monkeypatch, names, scheme):
    names()
    variable = f"{scheme.upper()}_PROXY"
    async with relay(None, heads=[], status=407) as proxy:
        monkeypatch.setenv(variable, f"http://me:hunter2@127.0.0.1:{proxy}")
        refused = await fetched(f"{scheme}://far.test", guarded=False)
    absent = await fetched(f"{scheme}://far.test", guarded=False)
    assert "proxy answered 407" in refused and f"proxy in {variable} cannot be reached" in absent
    assert "hunter2" not in refused + absent
