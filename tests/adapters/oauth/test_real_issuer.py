"""Against npm's oidc-provider."""

import re
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx2
import pytest

from isthmus.adapters.http.credentials import Credentials
from isthmus.gateway.identity.callers import Caller
from tests.support.browser import PATIENCE, chromium
from tests.support.homes import Server, python_card, write_home
from tests.support.issuer import AUDIENCE
from tests.support.oauth import BASE, Connector, decide, fields, returned, web
from tests.support.outside import node_folder, program, slow_install

pytestmark = [pytest.mark.anyio, slow_install]
SECRET = "s3 cret:+%"


class Provider:
    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        script, modules = Path(__file__).with_name("provider.mjs"), node_folder("oidc-provider@9.16.1")
        self.url, self._command = f"http://127.0.0.1:{port}", [program("node"), script, modules, str(port)]

    def settings(self):
        issuer = {"issuer": self.url, "audience": AUDIENCE, "name": "corp", "admin_groups": ["ops"]}
        issuer |= {"client_id": "gate", "client_secret_env": "TEST_SECRET"}
        return {"auth": {"issuers": [issuer | {"introspection_url": f"{self.url}/token/introspection"}]}}

    def start(self, gateway=BASE):
        self._process = subprocess.Popen([*self._command, gateway], stdout=subprocess.PIPE, text=True)
        assert "ready\n" in self._process.stdout

    def stop(self):
        self._process.kill()
        self._process.communicate()

    def post(self, path, client, **form):
        return httpx2.post(self.url + path, data={"client_id": client, "client_secret": SECRET, **form}, timeout=60)

    def token(self, client, resource=AUDIENCE):
        return self.post("/token", client, grant_type="client_credentials", resource=resource).json()["access_token"]


@pytest.fixture(scope="module")
def provider():
    running = Provider()
    running.start()
    yield running
    running.stop()


@pytest.fixture
async def site(tmp_path, provider, monkeypatch):
    monkeypatch.setenv("TEST_SECRET", SECRET)
    async with web(tmp_path, provider.settings()) as running:
        yield running


async def test_its_jwts_work_through_an_outage_and_a_rotation(site, provider):
    old = provider.token("signed")
    assert await site.caller(old) == Caller("corp:signed", ("corp:robots",))
    assert "another audience" in await site.refusal(provider.token("signed", "https://other.example.com"))
    provider.stop()
    try:
        await site.caller(old)
    finally:
        provider.start()
    await site.caller(provider.token("signed"))
    assert "not signed with a known key" in await site.refusal(old)


async def test_its_opaque_tokens_work_until_it_revokes_them(site, provider):
    token = provider.token("opaque")
    assert await site.caller(token) == Caller("corp:opaque", ("corp:robots",))
    assert "another audience" in await site.refusal(provider.token("opaque", "https://other.example.com"))
    assert provider.post("/token/revocation", "opaque", token=token).status_code == 200
    await site.refusal(token)


async def test_a_person_signs_in_there_and_connects_a_client(site, provider):
    await (connector := Connector(site.http)).register()
    page = await site.http.get((await connector.ask(resource=BASE)).headers["location"])
    assert "Continue with corp" in page.text
    url = (await site.http.post("/oauth/sign-in", data={**fields(page), "issuer": "corp"})).headers["location"]
    async with httpx2.AsyncClient(timeout=60) as there:
        while url.startswith(provider.url):
            response = await there.get(url)
            if not response.is_redirect:
                prompt = re.search(r'name="prompt" value="(\w+)"', response.text)[1]
                response = await there.post(url, data={"prompt": prompt, "login": "dana", "password": "any"})
            url = str(response.next_request.url)
    consent = await site.http.get(url, follow_redirects=True)
    tokens = (await connector.redeem(returned(await decide(site.http, consent))["code"])).json()
    assert await site.caller(tokens["access_token"]) == Caller("corp:dana", ("corp:ops",), True)


def test_a_browser_signs_in_there_and_comes_back_to_the_console_page_that_it_asked_for(tmp_path):
    provider = Provider()
    home = write_home(tmp_path, {"echo": python_card("echo")}, settings=provider.settings())
    with chromium() as browser, Server(home, env={"TEST_SECRET": SECRET}) as server, ExitStack() as stack:
        provider.start(server.url)
        stack.callback(provider.stop)
        page, wanted = browser.new_page(), f"{server.url}/console/agents/echo"
        page.set_default_timeout(PATIENCE)
        page.goto(wanted)
        page.get_by_role("button", name="Continue with corp").click()
        page.locator("[name=login]").fill("dana")
        page.locator("[name=password]").fill("any")
        page.get_by_role("button", name="Sign-in").click()
        page.get_by_role("button", name="Continue").click()
        page.wait_for_url(wanted)
        page.get_by_label("Message").fill("Hello")
        page.get_by_role("button", name="Start run").click()
        page.wait_for_url("**/runs/*")
        assert page.locator(".turn .name").first.inner_text() == "corp:dana"


async def test_a_card_gets_its_token_there(tmp_path, provider, monkeypatch):
    monkeypatch.setenv("TEST_SECRET", SECRET)
    oauth = {"issuer": provider.url, "client_id": "signed", "client_secret_env": "TEST_SECRET", "resource": AUDIENCE}
    cards = {"far": {"kind": "a2a", "description": "Far.", "url": provider.url, "oauth": oauth}}
    settings = {"auth": {"issuers": [{"issuer": provider.url, "audience": AUDIENCE, "name": "corp"}]}}
    async with web(tmp_path, settings, cards) as site:
        token = await Credentials(site.parts.outbound).token(site.gateway.catalog.cards["far"])
        assert (await site.caller(token)).name == "corp:signed"
