import asyncio
import itertools
import time

import pytest

from isthmus.adapters.a2a.client.card import A2ACard
from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.credentials import Credentials
from isthmus.gateway.agents.credential import OAuth
from isthmus.gateway.errors import Stopped
from tests.support.core import core, outcome
from tests.support.issuer import Issuer
from tests.support.mcp_remote import McpRemote
from tests.support.remotes import Remote

pytestmark = pytest.mark.anyio


@pytest.fixture
def issuer(monkeypatch):
    monkeypatch.setenv("TEST_SECRET", "s3cret")
    with Issuer() as running:
        numbers = itertools.count(1)
        running.answers["/token"] = lambda _: {"access_token": f"t{next(numbers)}", "expires_in": "600"}
        running.oauth = {"issuer": running.url, "client_id": "gate", "client_secret_env": "TEST_SECRET"}
        yield running


@pytest.fixture
async def token(issuer):
    oauth = issuer.oauth | {"scope": "a b", "resource": "https://far.example.com"}
    card = A2ACard.model_construct(name="far", oauth=OAuth.model_validate(oauth))
    credentials = Credentials(outbound := Outbound())
    yield lambda: credentials.token(card)
    await outbound.close()


def later(monkeypatch, seconds):
    real = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: real() + seconds * 10**9)


async def test_a_crowd_shares_one_token_which_is_renewed_before_it_expires(issuer, token, monkeypatch):
    for expected in ("t1", "t2"):
        assert set(await asyncio.gather(*(token() for _ in range(20)))) == {expected}
        later(monkeypatch, 550)
    asked = {"grant_type": "client_credentials", "scope": "a b", "resource": "https://far.example.com"}
    assert [form for form, _ in issuer.asked("/token")] == [asked, asked]


async def test_a_token_is_used_to_its_end_while_the_issuer_is_down(issuer, token, monkeypatch):
    await token()
    issuer.down = True
    later(monkeypatch, 550)
    assert await token() == "t1"
    later(monkeypatch, 50)
    with pytest.raises(Stopped, match="answered 503"):
        await token()


async def test_a_server_that_wants_the_secret_in_the_form_and_has_only_oauth_metadata(issuer, token):
    issuer.answers["/.well-known/oauth-authorization-server"] = issuer.answers.pop("/.well-known/openid-configuration")
    issuer.answers["/token"] = lambda form: (
        {"access_token": "t"} if form.get("client_secret") == "s3cret" else (401, {})
    )
    assert await token() == "t"


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((401, {"error": "invalid_client", "error_description": "s3cret is wrong"}), "401 (invalid_client)"),
        ({"access_token": "a\r\nX: s3cret"}, "no Bearer token"),
        ([], "JSON object"),
    ],
)
async def test_a_bad_answer_is_named_without_being_quoted(issuer, token, answer, cause):
    issuer.answers["/token"] = answer
    with pytest.raises(Stopped) as stopped:
        await token()
    assert cause in str(stopped.value) and "s3cret" not in str(stopped.value)


async def test_an_mcp_card_replaces_a_token_that_its_remote_refuses(tmp_path, issuer):
    with McpRemote(tmp_path / "remote", transport="http", token="t2") as remote:
        async with core(tmp_path, {"far": remote.card(expose=["echo"], oauth=issuer.oauth)}) as gateway:
            assert outcome(await gateway.run("far")) == ("completed", "done")
    assert len(issuer.asked("/token")) == 2


async def test_an_a2a_card_presents_its_own_token(tmp_path, issuer):
    with Remote("1.0") as remote:
        async with core(tmp_path, {"far": remote.card(oauth=issuer.oauth)}) as gateway:
            assert outcome(await gateway.run("far")) == ("completed", "done")
        assert {seen.headers["authorization"] for seen in remote.seen if seen.operation == "send"} == {"Bearer t1"}
