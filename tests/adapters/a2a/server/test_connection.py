"""What only the server's side of a connection can show. The application is called as an ASGI server would call it."""

import asyncio
import json

import pytest

from isthmus.adapters.a2a.server import connection
from isthmus.gateway.storage.tasks import Query
from isthmus.wiring.files import load_home
from isthmus.wiring.web import App
from tests.support.core import ALICE, until
from tests.support.homes import python_card, write_home

pytestmark = pytest.mark.anyio
TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


class Exchange:
    def __init__(self, app, token, path, text=None, headers=(), root_path=""):
        headers = {"host": "127.0.0.1:8700", "authorization": f"Bearer {token}", **dict(headers)}
        scope = {
            "type": "http",
            "scheme": "http",
            "method": "GET" if text is None else "POST",
            "path": root_path + path,
            "root_path": root_path,
            "query_string": b"",
            "client": ("127.0.0.1", 1),
            "server": ("127.0.0.1", 8700),
            "headers": [(name.encode(), value.encode()) for name, value in headers.items()],
        }
        message = {"role": "user", "parts": [{"type": "text", "text": text}]}
        self.inbox, self.sent = asyncio.Queue(), []
        self.inbox.put_nowait({"type": "http.request", "body": json.dumps({"message": message}).encode()})
        self.handler = asyncio.create_task(app(scope, self.inbox.get, self._send))

    async def _send(self, message):
        self.sent.append(message)

    @property
    def body(self):
        return b"".join(message.get("body", b"") for message in self.sent)

    async def json(self):
        await self.handler
        return json.loads(self.body)


@pytest.fixture
async def served(tmp_path):
    app = App(load_home(write_home(tmp_path, {name: python_card(name) for name in ("echo", "waiter")})))
    async with app.running() as parts:
        token = await parts.gateway.tokens.create(ALICE)
        yield parts, lambda *arguments, **options: Exchange(app, token, *arguments, **options)


@pytest.mark.parametrize("route", ["send", "sendSubscribe"])
async def test_a_client_that_leaves_frees_its_handler_and_the_task_goes_on(served, tmp_path, route):
    parts, request = served
    exchange = request(f"/a2a/waiter/tasks/{route}", str(tmp_path / "go"))
    await until((tmp_path / "go.started").exists)
    exchange.inbox.put_nowait({"type": "http.disconnect"})
    await until(exchange.handler.done)
    [task], _ = await parts.gateway.tasks.list(ALICE, Query())
    view = await parts.gateway.tasks.get(ALICE, task.id)
    assert view.task.state.running
    (tmp_path / "go").touch()
    assert (await parts.gateway.tasks.wait(view, 30)).text == "released"


async def test_a_quiet_stream_has_heartbeats(served, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "HEARTBEAT_SECONDS", 0.02)
    exchange = served[1]("/a2a/waiter/tasks/sendSubscribe", str(tmp_path / "go"))
    await until(lambda: exchange.body.count(b"\n: ping\n") >= 3)
    (tmp_path / "go").touch()
    await exchange.handler
    assert (b"released" in exchange.body, exchange.sent[-1]["more_body"]) == (True, False)


@pytest.mark.parametrize(
    ("header", "kept"),
    [(TRACE, TRACE), (TRACE.upper(), None), (f"{TRACE} x", None), (f"00-{'0' * 32}{TRACE[35:]}", None)],
)
async def test_only_a_valid_traceparent_is_kept(served, header, kept):
    parts, request = served
    task = await request("/a2a/echo/tasks/send", "Hi", {"traceparent": header}).json()
    assert (await parts.gateway.tasks.task(ALICE, task["id"])).trace == kept


async def test_the_audit_trail_is_told_the_version(served):
    parts, request = served
    changes = []
    parts.gateway.services.listeners.append(changes.append)
    await request("/a2a/echo/tasks/send", "Hi").json()
    assert changes[0].records[0].detail["via"] == "a2a plain"


async def test_under_a_path_prefix_the_card_has_it_once(served):
    card = await served[1]("/a2a/echo/.well-known/agent.json", root_path="/ai").json()
    assert card["url"] == "http://127.0.0.1:8700/ai/a2a/echo/"


async def test_a_gateway_that_is_stopping_says_to_try_again(served):
    parts, request = served
    await parts.gateway.wind_down()
    exchange = request("/a2a/echo/tasks/send", "Hi")
    assert "shutting down" in (await exchange.json())["error"]["message"]
    assert (exchange.sent[0]["status"], dict(exchange.sent[0]["headers"])[b"retry-after"]) == (503, b"1")
