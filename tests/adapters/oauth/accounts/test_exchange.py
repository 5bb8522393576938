import pytest
from joserfc import jwt
from joserfc.jwk import KeySet

from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.tasks.parts import Data
from tests.support.core import Core, outcome
from tests.support.issuer import Issuer
from tests.support.oauth import web
from tests.support.protected_remote import ProtectedRemote
from tests.support.remotes import Remote

pytestmark = pytest.mark.anyio

EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"


@pytest.fixture
def issuer(monkeypatch):
    monkeypatch.setenv("TEST_SECRET", "s3cret")
    with Issuer() as running:
        running.answers["/token"] = lambda form: {"access_token": f"for-{subject(running, form['subject_token'])}"}
        yield running


@pytest.fixture(scope="module")
def shared():
    with Remote("1.0") as remote:
        yield remote


@pytest.fixture
def agent(shared):
    shared.reset()
    return shared


def subject(issuer, token):
    return jwt.decode(token, issuer.keys[-1], ["ES256"]).claims["sub"]


def gateway(path, issuer, agent, *others, **keys):
    oauth = {"grant": "exchange", "issuer": issuer.url, "client_id": "gate", "client_secret_env": "TEST_SECRET"}
    settings = {"auth": {"issuers": [issuer.settings(), *others]}, "public_url": "http://localhost"}
    return web(
        path, settings, {"far": agent.card(oauth=oauth | {"audience": "far-api"} | keys)}, base="http://localhost"
    )


def sent(agent):
    return [seen.headers["authorization"] for seen in agent.requests("send")]


async def test_each_callers_token_is_exchanged_once_and_never_passed_on(tmp_path, issuer, agent):
    tokens = [issuer.token(sub=name) for name in ("ann", "ben")]
    async with gateway(tmp_path, issuer, agent) as site:
        for token in tokens * 2:
            assert (await site.send(token, "far")).json()["status"] == "completed"
    assert sent(agent) == ["Bearer for-ann", "Bearer for-ben"] * 2
    asked = [(form["grant_type"], form["subject_token"], form["audience"]) for form, _ in issuer.asked("/token")]
    assert asked == [(EXCHANGE, token, "far-api") for token in tokens]
    assert not any(token in str(agent.seen) for token in tokens)


async def test_a_token_of_the_gateways_own_goes_to_no_issuer(tmp_path, issuer, agent):
    async with gateway(tmp_path, issuer, agent) as site:
        response = await site.send(await site.token(), "far")
    assert "did not sign in through one" in response.text and not issuer.asked("/token") and not agent.seen


async def test_a_task_waits_for_a_current_token_and_another_process_can_use_it(tmp_path, issuer, agent):
    ann = Caller("corp:ann")
    async with gateway(tmp_path, issuer, agent) as site:
        waiting = await Core(site.parts).run("far", caller=ann)
        assert outcome(waiting) == ("auth-required", None)
        await site.send(issuer.token(sub="ann"))
        assert outcome(await Core(site.parts).settled(waiting)) == ("completed", "done")
        await site.parts.accounts.connecting.disconnect("far", ann.name, "local")
    async with gateway(tmp_path, issuer, agent) as site:
        assert outcome(await Core(site.parts).run("far", caller=ann)) == ("completed", "done")
    assert len(issuer.asked("/token")) == 2


async def test_another_providers_token_goes_to_the_issuer_only_if_the_card_says_so(tmp_path, issuer, agent):
    issuer.answers["/token"] = {"access_token": "exchanged"}
    with Issuer() as partner:
        async with gateway(tmp_path, issuer, agent, partner.settings(name="partner")) as site:
            assert "callers_from" in (await site.send(partner.token(), "far")).text and not issuer.asked("/token")
        async with gateway(tmp_path, issuer, agent, partner.settings(name="partner"), callers_from=["partner"]) as site:
            await site.send(partner.token(), "far")
    assert sent(agent) == ["Bearer exchanged"]


async def test_entra_is_asked_in_its_own_words(tmp_path, issuer, agent):
    issuer.answers["/token"] = lambda form: (
        {"access_token": "behalf"}
        if form.get("requested_token_use") == "on_behalf_of"
        else (400, {"error": "unsupported_grant_type"})
    )
    async with gateway(tmp_path, issuer, agent) as site:
        await site.send(issuer.token(), "far")
    assert sent(agent) == ["Bearer behalf"]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda form: {"access_token": form["subject_token"]}, "never passed on"),
        (lambda form: (400, {"error": "invalid_target", "error_description": form["subject_token"]}), "invalid_target"),
    ],
)
async def test_a_refused_exchange_is_named(tmp_path, issuer, agent, answer, cause):
    issuer.answers["/token"], token = answer, issuer.token()
    async with gateway(tmp_path, issuer, agent) as site:
        text = (await site.send(token, "far")).text
    assert cause in text and token not in text and not agent.seen


async def test_identify_caller_names_each_caller_under_the_published_key(tmp_path, agent):
    with ProtectedRemote(protected=False) as server:
        cards = {"far": agent.card(identify_caller=True), "notes": server.card(identify_caller=True)}
        async with web(tmp_path, {"public_url": "http://localhost"}, cards, base="http://localhost") as site:
            for caller in (Caller("ann", ("sales",)), Caller("ben")):
                await Core(site.parts).run("far", caller=caller)
                await Core(site.parts).run("notes.read", Data({}), caller=caller)
        async with web(tmp_path) as restarted:
            keys = (await restarted.http.get("/.well-known/jwks.json")).json()
    assert len(keys["keys"]) == 1 and "d" not in keys["keys"][0]

    def claims(headers):
        return jwt.decode(headers["x-isthmus-caller"], KeySet.import_key_set(keys), ["ES256"]).claims

    ann, ben = (claims(seen.headers) for seen in agent.requests("send"))
    assert (ann["sub"], ann["groups"], ann["aud"], ann["iss"]) == ("ann", ["sales"], agent.url, "http://localhost")
    assert ben["sub"] == "ben" and ben["exp"] - ben["iat"] == 60
    assert {claims(headers)["sub"] for headers in server.headers} == {"ann", "ben"}
