"""Each caller as themselves, against a server and an issuer that are built on the MCP SDK."""

import asyncio
import time
from contextlib import asynccontextmanager
from urllib.parse import parse_qsl, urlsplit

import pytest
from starlette.responses import JSONResponse

from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.tasks.parts import Data
from tests.support.accounts import browser, connect, connect_at, leave, link_in
from tests.support.core import Core, outcome
from tests.support.homes import claude_card, write_home
from tests.support.model_server import Use
from tests.support.oauth import fields, web
from tests.support.postgres import free_port
from tests.support.protected_remote import ProtectedRemote
from tests.support.remotes import Remote

pytestmark = pytest.mark.anyio

ALICE, BOB = Caller("alice"), Caller("bob")
DONE, WAITING = ("completed", "done"), ("auth-required", None)
PUBLIC = "http://localhost:8000"


@pytest.fixture
def remote():
    with ProtectedRemote() as running:
        yield running


class Office(Core):
    def __init__(self, site, remote):
        super().__init__(site.parts)
        self.site, self.remote = site, remote

    async def browser(self, caller):
        return await browser(self.site, await self.site.token(caller.name))

    async def read(self, caller=ALICE):
        return await self.run("notes.read", Data({}), caller=caller)

    async def connect(self, waiting, user):
        assert outcome(waiting) == WAITING, waiting.note
        await connect(await self.browser(waiting.task.caller), link_in(waiting.note), self.remote, user)
        return await self.settled(waiting)

    async def tools(self, caller):
        return {offer.name for offer in await self.gateway.directory.tools(caller)} - {"echo"}


@asynccontextmanager
async def office(path, remote, cards=(), policies=(), **keys):
    write_home(path, policies=policies)
    async with web(path, {"public_url": PUBLIC}, {"notes": remote.card(**keys), **dict(cards)}, base=PUBLIC) as site:
        yield Office(site, remote)


def later(monkeypatch, seconds):
    real = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: real() + seconds * 10**9)


@pytest.mark.parametrize("transport", ["http", "sse"])
async def test_each_caller_has_their_own_data_and_tools(tmp_path, transport):
    with ProtectedRemote(transport) as remote:
        remote.notes.update(ann=["milk"], ben=["nails"])
        async with office(tmp_path, remote) as gateway:
            waiting = await gateway.read()
            assert waiting.task.metadata["waiting_for"] == "account" and "alice" not in waiting.note
            assert (await gateway.connect(waiting, "ann")).text == "Notes of ann: milk"
            assert await gateway.tools(BOB) == set()
            assert (await gateway.connect(await gateway.read(BOB), "ben")).text == "Notes of ben: nails"
            both = await asyncio.gather(*(gateway.read(caller) for caller in (ALICE, BOB) * 3))
            assert [view.text for view in both] == ["Notes of ann: milk", "Notes of ben: nails"] * 3
            assert await gateway.tools(ALICE) - await gateway.tools(BOB) == {"notes__only_for_ann"}
            assert len(remote.provider.clients) == 1


async def test_no_token_is_stored_in_the_clear_or_shown_to_its_caller(tmp_path, remote):
    async with office(tmp_path, remote) as gateway:
        await gateway.connect(await gateway.read(), "ann")
        assert (await gateway.run("notes.own_token", Data({}))).text.startswith("You sent [")
    stored = b"".join(file.read_bytes() for file in (tmp_path / ".isthmus").iterdir())
    tokens = [*remote.provider.access, *remote.provider.refresh]
    assert len(tokens) == 2 and not any(token.encode() in stored for token in tokens)


async def test_a_tool_deep_inside_a_run_waits_and_goes_on(tmp_path, remote, model):
    cards = {
        "clerk": claude_card(model, tools=["notes"]),
        "team": {"kind": "conversation", "description": "A team.", "flow": "pipeline", "members": ["echo", "clerk"]},
    }
    model.script(Use(("notes__read", {})), "They have none.")
    async with office(tmp_path, remote, cards) as gateway:
        done = await gateway.connect(await gateway.run("team"), "ann")
    assert done.text.endswith("They have none.") and remote.calls == {"read": 1}


async def test_a_task_that_names_its_tool_in_the_message_meets_that_tools_policy(tmp_path, remote):
    policies = {"reading": {"match": {"agents": ["notes.read"]}, "approval": {"when": "always"}}}
    async with office(tmp_path, remote, policies=policies) as gateway:
        held = await gateway.connect(await gateway.run("notes", Data({"tool": "read", "arguments": {}})), "ann")
        assert held.task.status.waiting.approval.agent == "notes.read" and not remote.calls
        assert (await gateway.decide(held)).text == "Notes of ann: none"


async def test_an_a2a_agent_gets_each_callers_own_token(tmp_path, remote):
    with Remote("1.0") as agent:
        card = agent.card(oauth={"grant": "user", "issuer": remote.origin + "/", "scope": "read"})
        async with office(tmp_path, remote, {"far": card}) as gateway:
            for caller, user in ((ALICE, "ann"), (BOB, "ben")):
                assert outcome(await gateway.connect(await gateway.run("far", caller=caller), user)) == DONE
        sent = [seen.headers["authorization"].removeprefix("Bearer ") for seen in agent.requests("send")]
    assert [remote.provider.access[token].subject for token in sent] == ["ann", "ben"]


async def test_neither_our_link_nor_the_issuers_serves_another_person(tmp_path, remote):
    async with office(tmp_path, remote) as gateway:
        waiting = await gateway.read()
        link, alice, bob = link_in(waiting.note), await gateway.browser(ALICE), await gateway.browser(BOB)
        page = await bob.get(link)
        assert page.status_code == 403
        forged = {"csrf": fields(page)["csrf"], **dict(parse_qsl(urlsplit(link).query))}
        assert (await bob.post("/oauth/connect", data=forged)).status_code == 403
        back = remote.log_in((await leave(alice, link)).headers["location"], "ben")
        assert [(await each.get(back)).status_code for each in (bob, gateway.site.http)] == [403, 403]
        assert not await gateway.parts.accounts.tokens.accounts.all(None)
        assert outcome(await gateway.settled(waiting)) == WAITING


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda back: back + "&iss=https://other.example", "another issuer"),
        (lambda back: back.replace("code=", "error=access_denied&x="), "access_denied"),
        (lambda back: back.replace("state=notes.", "state=notes.x"), "expired"),
        (lambda back: back.replace("code=", "code=x"), "invalid_grant"),
    ],
)
async def test_a_bad_answer_connects_nothing(tmp_path, remote, change, cause):
    async with office(tmp_path, remote) as gateway:
        alice = await gateway.browser(ALICE)
        back = remote.log_in((await leave(alice, link_in((await gateway.read()).note))).headers["location"], "ann")
        assert cause in (await alice.get(change(back))).text
        assert outcome(await gateway.read()) == WAITING


async def test_a_crowd_refreshes_once_and_a_revoked_grant_asks_again(tmp_path, remote, monkeypatch):
    async with office(tmp_path, remote) as gateway:
        await gateway.connect(await gateway.read(), "ann")
        remote.provider.access.clear()
        assert {outcome(view) for view in await asyncio.gather(*(gateway.read() for _ in range(5)))} == {DONE}
        assert remote.provider.refreshes == {"ann": 1}
        remote.provider.revoke("ann")
        calls, waiting = remote.calls["read"], await gateway.read()
        assert "expired or been revoked" in waiting.note
        assert outcome(await gateway.connect(waiting, "ann")) == DONE and remote.calls["read"] == calls + 1


async def test_an_issuer_that_is_down_costs_nobody_their_account(tmp_path, remote, monkeypatch):
    remote.provider.lifetime = 200
    async with office(tmp_path, remote) as gateway:
        await gateway.connect(await gateway.read(), "ann")
        remote.instead["/token"] = JSONResponse({}, 503)
        later(monkeypatch, 150)
        assert outcome(await gateway.read()) == DONE
        later(monkeypatch, 100)
        assert "answered 503" in (await gateway.read()).note
        remote.instead.clear()
        assert outcome(await gateway.read()) == DONE


async def test_a_tool_that_needs_another_scope_asks_for_it(tmp_path, remote):
    async with office(tmp_path, remote) as gateway:
        await gateway.connect(await gateway.read(), "ann")
        waiting = await gateway.run("notes.write", Data({"text": "milk"}))
        assert "needs more access" in waiting.note and outcome(await gateway.read()) == DONE
        assert outcome(await gateway.connect(waiting, "ann")) == DONE
    assert remote.notes["ann"] == ["milk"]


async def test_a_reply_does_not_stand_in_for_connecting(tmp_path, remote):
    async with office(tmp_path, remote) as gateway:
        again = await gateway.reply(await gateway.read(), "Done.")
        assert outcome(await gateway.connect(again, "ann")) == DONE


async def test_people_see_and_disconnect_their_own_accounts(tmp_path, remote):
    async with office(tmp_path, remote) as gateway:
        await gateway.connect(await gateway.read(), "ann")
        alice, bob = await gateway.browser(ALICE), await gateway.browser(BOB)
        own, theirs = await alice.get("/oauth/accounts"), await bob.get("/oauth/accounts")
        assert "Connected on" in own.text and "Not connected" in theirs.text
        await bob.post("/oauth/disconnect", data=fields(theirs))
        assert (await alice.post("/oauth/disconnect", data={"card": "notes"})).status_code == 403
        assert outcome(await gateway.read()) == DONE
        await alice.post("/oauth/disconnect", data=fields(own))
        assert outcome(await gateway.read()) == WAITING and not remote.provider.refresh
        records = str(await gateway.site.records())
        assert '"connected"' in records and '"disconnected"' in records


async def test_an_account_does_not_follow_its_card_to_another_server(tmp_path, remote):
    with ProtectedRemote() as other:
        async with office(tmp_path, remote) as gateway:
            await gateway.connect(await gateway.read(), "ann")
        async with office(tmp_path, remote, description="Other words.") as gateway:
            assert outcome(await gateway.read()) == DONE
        async with office(tmp_path, other) as gateway:
            assert outcome(await gateway.read()) == WAITING
        assert not other.headers


@pytest.mark.parametrize("running", [True, False])
async def test_a_task_that_waits_while_its_card_is_edited_ends(tmp_path, remote, running):
    edited = {"oauth": {"grant": "user", "scope": "read"}}
    async with office(tmp_path, remote) as gateway:
        waiting = await gateway.read()
        if running:
            write_home(tmp_path, {"notes": remote.card(**edited)})
            with gateway.tasks.watch(waiting) as watch:
                assert await watch.next(30)
    async with office(tmp_path, remote, **edited) as gateway:
        assert outcome(await gateway.connect(await gateway.read(), "ann")) == DONE
        assert "changed or removed" in (await gateway.settled(waiting)).note and remote.calls == {"read": 1}


@pytest.mark.parametrize("refusal", [JSONResponse({"error": "invalid_request"}, 400), JSONResponse({}, 401)])
async def test_a_grant_that_is_gone_asks_again_whatever_the_issuer_calls_that(tmp_path, remote, refusal):
    async with office(tmp_path, remote) as gateway:
        await gateway.connect(await gateway.read(), "ann")
        remote.provider.access.clear()
        remote.instead["/token"] = refusal
        waiting = await gateway.read()
    assert outcome(waiting) == WAITING and "HTTP 401: invalid_token" in waiting.note


async def test_the_link_of_local_works_again_after_a_restart(tmp_path, remote, monkeypatch):
    monkeypatch.setattr("isthmus.wiring.accounts.PORT", free_port())
    async with office(tmp_path, remote) as gateway:
        waiting = await gateway.read(Caller("local"))
    async with office(tmp_path, remote) as gateway:
        await asyncio.to_thread(connect_at, None, "local", link_in(waiting.note), remote, "me")
        assert outcome(await gateway.settled(waiting)) == DONE


async def test_a_server_that_forgot_the_client_is_registered_with_again(tmp_path, remote):
    async with office(tmp_path, remote) as gateway:
        await gateway.connect(await gateway.read(), "ann")
        remote.provider.clients.clear()
        waiting = await gateway.read(BOB)
        await leave(await gateway.browser(BOB), link_in(waiting.note))
        assert outcome(await gateway.connect(waiting, "ben")) == DONE


RESOURCE, ISSUER = "/.well-known/oauth-protected-resource/mcp", "/.well-known/oauth-authorization-server"


def metadata(remote, **changes):
    endpoints = {
        "authorization_endpoint": "/authorize",
        "token_endpoint": "/token",
        "registration_endpoint": "/register",
    }
    found = {name: remote.origin + path for name, path in endpoints.items()}
    return {"issuer": remote.origin, "code_challenge_methods_supported": ["S256"], **found, **changes}


@pytest.mark.parametrize(
    ("path", "document", "cause"),
    [
        (ISSUER, lambda remote: metadata(remote, code_challenge_methods_supported=["plain"]), "PKCE"),
        (ISSUER, lambda remote: metadata(remote, issuer="https://other.example"), "gives another"),
        (ISSUER, lambda remote: metadata(remote, registration_endpoint=None), "oauth.client_id"),
        (ISSUER, lambda remote: metadata(remote, authorization_endpoint="javascript:alert(1)"), "no usable"),
        (
            RESOURCE,
            lambda remote: {"resource": "https://mail.example", "authorization_servers": [remote.origin]},
            "not its own",
        ),
        (RESOURCE, lambda remote: {"resource": remote.url, "authorization_servers": ["file:///x"]}, "not an https URL"),
    ],
)
async def test_what_discovery_refuses_is_named(tmp_path, remote, path, document, cause):
    remote.instead[path] = JSONResponse(document(remote))
    async with office(tmp_path, remote) as gateway:
        page = await leave(await gateway.browser(ALICE), link_in((await gateway.read()).note))
    assert page.status_code == 503 and cause in page.text


async def test_a_public_gateway_is_known_by_its_metadata_document(tmp_path, remote):
    remote.instead[ISSUER] = JSONResponse(metadata(remote, client_id_metadata_document_supported=True))
    public = "https://gate.example"
    async with web(tmp_path, {"public_url": public}, {"notes": remote.card()}, base=public) as site:
        alice = await browser(site, await site.token())
        left = await alice.post("/oauth/connect", data=fields(await alice.get("/oauth/accounts")))
        asked = dict(parse_qsl(urlsplit(left.headers["location"]).query))
        document = (await site.http.get(asked["client_id"])).json()
    assert (document["client_id"], document["redirect_uris"]) == (asked["client_id"], [asked["redirect_uri"]])
    assert (asked["resource"], asked["scope"], asked["code_challenge_method"]) == (remote.url, "read", "S256")
    assert not remote.provider.clients


async def test_a_client_secret_does_not_follow_a_remote_to_another_issuer(tmp_path, remote, monkeypatch):
    monkeypatch.setenv("TEST_SECRET", "s3cret")
    oauth = {"grant": "user", "client_id": "gate", "client_secret_env": "TEST_SECRET"}
    with ProtectedRemote() as other:
        async with office(tmp_path, remote, oauth=oauth) as gateway:
            alice, link = await gateway.browser(ALICE), link_in((await gateway.read()).note)
            assert "client_id=gate" in (await leave(alice, link)).headers["location"]
            remote.instead[RESOURCE] = JSONResponse({"resource": remote.url, "authorization_servers": [other.origin]})
            assert "now names the issuer" in (await leave(alice, link)).text
