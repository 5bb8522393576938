"""A person at a browser, an OAuth client, and a gateway for them to use."""

import asyncio
import html
import re
from contextlib import asynccontextmanager
from urllib.parse import parse_qsl, urlsplit

import httpx2

from isthmus.adapters.store.tokens import TokenRows
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.identity.tokens import Tokens
from isthmus.wiring.files import load_home
from isthmus.wiring.store import opened
from isthmus.wiring.web import App
from tests.support.homes import python_card, write_home

BASE = "http://localhost"
REDIRECT = "https://app.example.com/back"
# The example of RFC 7636, appendix B.
VERIFIER, CHALLENGE = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk", "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"
HELLO = {"message": {"role": "user", "parts": [{"type": "text", "text": "Hello"}]}}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def fields(page):
    """The hidden fields of a page's forms."""
    return {name: html.unescape(value) for name, value in re.findall(r'"hidden" name="(\w+)" value="(.*?)"', page.text)}


def returned(response):
    """The parameters that a redirect carries."""
    return dict(parse_qsl(urlsplit(response.headers["location"]).query))


def mint(home, name, lifetime=None, **rights):
    """A token, without the second that starting `isthmus token create` takes."""

    async def create():
        async with opened(load_home(home)) as database:
            return await Tokens(TokenRows(database)).create(Caller(name, **rights), lifetime)

    return asyncio.run(create())


async def sign_in(browser, token, **form):
    return await browser.post(
        "/oauth/sign-in", data={**fields(await browser.get("/oauth/sign-in")), "token": token, **form}
    )


async def decide(browser, page, decision="allow"):
    assert page.status_code == 200, page.text
    return await browser.post("/oauth/authorize", data={**fields(page), "decision": decision})


class Connector:
    """An OAuth client, step by step. It shares the browser's connection."""

    def __init__(self, http, client_id=None):
        self.http, self.id = http, client_id

    async def register(self, **metadata):
        metadata = {
            "client_name": "Desk",
            "redirect_uris": [REDIRECT],
            "token_endpoint_auth_method": "none",
            **metadata,
        }
        response = await self.http.post("/oauth/register", json=metadata)
        self.id = response.json().get("client_id")
        return response

    async def ask(self, **changes):
        query = {"response_type": "code", "client_id": self.id, "redirect_uri": REDIRECT, "state": "a b&c"}
        query |= {"code_challenge": CHALLENGE, "code_challenge_method": "S256", **changes}
        return await self.http.get("/oauth/authorize", params=query)

    async def code(self, **changes):
        return returned(await decide(self.http, await self.ask(**changes)))["code"]

    async def redeem(self, code, **changes):
        form = {"code": code, "code_verifier": VERIFIER, "redirect_uri": REDIRECT, **changes}
        return await self._token("authorization_code", form)

    async def refresh(self, tokens, **changes):
        return await self._token("refresh_token", {"refresh_token": tokens["refresh_token"], **changes})

    async def connect(self, **changes):
        """Tokens for the whole gateway, from a browser that is signed in."""
        if not self.id:
            await self.register()
        response = await self.redeem(await self.code(**{"resource": str(self.http.base_url), **changes}))
        assert response.status_code == 200, response.text
        return response.json()

    async def status(self, tokens):
        return (await self.http.get("/approvals", headers=bearer(tokens["access_token"]))).status_code

    async def _token(self, kind, form):
        return await self.http.post("/oauth/token", data={"grant_type": kind, "client_id": self.id, **form})


class Web:
    def __init__(self, app, parts, http):
        self.app, self.parts, self.gateway, self.http = app, parts, parts.gateway, http

    async def token(self, name="alice", lifetime=None, **rights):
        return await self.gateway.tokens.create(Caller(name, **rights), lifetime)

    async def send(self, token, agent="echo"):
        return await self.http.post(f"/a2a/{agent}/tasks/send", json=HELLO, headers=bearer(token))

    async def caller(self, token):
        """Who the gateway takes a token for."""
        response = await self.send(token)
        assert response.status_code == 200, response.text
        return (await self.gateway.services.store.task(response.json()["id"])).caller

    async def refusal(self, token, status=401):
        response = await self.send(token)
        assert response.status_code == status, response.text
        return response.json()["error"]["message"]

    async def configure(self, settings):
        before = self.gateway.settings
        write_home(self.gateway.home.path, settings=settings)
        async with asyncio.timeout(30):
            while self.gateway.settings is before:
                await asyncio.sleep(0.02)

    async def records(self):
        await self.gateway.services.finish_background(30)
        return await self.parts.database.scan("SELECT * FROM audit")


@asynccontextmanager
async def web(path, settings=None, cards=(), base=BASE):
    """The whole application in the test's own process, where its clock can be moved."""
    app = App(load_home(write_home(path, {"echo": python_card("echo"), **dict(cards)}, settings=settings)))
    async with app.running() as parts, httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url=base) as http:
        yield Web(app, parts, http)
