import html
import re

import httpx2
import pytest
from starlette.routing import Mount, Router

from isthmus.gateway.identity.callers import Caller
from isthmus.wiring.files import load_home
from isthmus.wiring.web import App
from tests.support.console import hidden
from tests.support.homes import python_card, write_home

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("settings", [None, {"public_url": "http://127.0.0.1/agents"}])
async def test_every_link_works_under_a_path_prefix(tmp_path, settings):
    app = App(load_home(write_home(tmp_path, {"echo": python_card("echo")}, settings=settings)))
    transport = httpx2.ASGITransport(Router([Mount("/agents", app)]))
    options = {"base_url": "http://127.0.0.1", "follow_redirects": True, "headers": {"Accept": "text/html"}}
    async with app.running() as parts, httpx2.AsyncClient(transport=transport, **options) as client:
        form = (await client.get("/agents/console/agents/echo")).text
        token = await parts.gateway.tokens.create(Caller("alice"))
        fields = {"csrf": hidden(form, "csrf"), "next": hidden(form, "next"), "token": token}
        page = await client.post("/agents/oauth/sign-in", data=fields)
        assert page.url.path == "/agents/console/agents/echo"
        run = await client.post(page.url, data={"csrf": hidden(page.text, "csrf"), "message": "Hello"})

        seen, pending = set(), {run.url.path}
        while pending:
            seen.add(path := pending.pop())
            response = await client.get(path)
            assert response.status_code == 200, path
            for action in re.findall(r' action="([^"]+)"', response.text):
                assert httpx2.URL(action).path.startswith("/agents/")
            pending |= set(map(html.unescape, re.findall(r' (?:href|src)="(/[^"#]+)', response.text))) - seen
        assert {"/agents/console/spend", "/agents/console/static/console.js", f"{run.url.path}/transcript"} <= seen
