import asyncio
import base64
import hmac
import json
import time

import pytest
from joserfc.jwk import OKPKey, RSAKey

from isthmus.gateway.identity.callers import Caller
from tests.support.issuer import AUDIENCE, Issuer, new_key
from tests.support.oauth import web

pytestmark = pytest.mark.anyio


def trusting(*issuers):
    return {"auth": {"issuers": list(issuers)}}


def segment(value):
    return (
        base64.urlsafe_b64encode(value if isinstance(value, bytes) else json.dumps(value).encode()).decode().strip("=")
    )


async def test_a_jwt_stands_for_a_subject_with_its_groups(tmp_path, issuer):
    async with web(tmp_path, trusting(issuer.settings(admin_groups=["ops"], groups_claim="realm.roles"))) as site:
        plain = issuer.token(aud=["other", AUDIENCE], realm={"roles": ["research", 7]}, groups=["ops"])
        assert await site.caller(plain) == Caller("corp:alice", ("corp:research",))
        assert await site.caller(issuer.token(realm={"roles": "ops"})) == Caller("corp:alice", ("corp:ops",), True)


async def test_each_family_of_keys_signs(tmp_path, issuer):
    rsa, edwards = RSAKey.generate_key(2048, auto_kid=True), OKPKey.generate_key("Ed25519", auto_kid=True)
    issuer.keys += [rsa, edwards]
    async with web(tmp_path, trusting(issuer.settings())) as site:
        for key, algorithm in [(rsa, "RS256"), (rsa, "PS256"), (edwards, "Ed25519")]:
            assert (await site.caller(issuer.token(key, algorithm))).name == "corp:alice"


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({"exp": 1}, "expired"),
        ({"exp": None}, '"exp"'),
        ({"nbf": 2**40}, "not valid yet"),
        ({"aud": AUDIENCE + ".evil"}, "another audience"),
        ({"aud": None}, "another audience"),
        ({"iss": "https://elsewhere.example.com"}, "not in auth.issuers"),
        ({"sub": "a\nb"}, "no subject"),
        ({"cnf": {"jkt": "x"}}, "bound to a key"),
    ],
)
async def test_a_well_signed_jwt_with_a_bad_claim_is_refused(tmp_path, issuer, claims, cause):
    async with web(tmp_path, trusting(issuer.settings())) as site:
        assert cause in await site.refusal(issuer.token(**claims))


async def test_forged_signatures_are_refused(tmp_path, issuer):
    issuer.keys = [key := RSAKey.generate_key(2048, auto_kid=True)]
    claims, good = segment(issuer.claims(sub="root")), issuer.token(key, "RS256")
    signed = f"{segment({'alg': 'HS256', 'kid': key.kid})}.{claims}"
    with_public_key = f"{signed}.{segment(hmac.digest(key.as_pem(private=False), signed.encode(), 'sha256'))}"
    async with web(tmp_path, trusting(issuer.settings())) as site:
        await site.caller(good)
        assert "algorithm" in await site.refusal(f"{segment({'alg': 'none'})}.{claims}.")
        assert "algorithm" in await site.refusal(with_public_key)
        assert "not signed" in await site.refusal(good.replace(good.split(".")[1], claims))
        assert "not signed" in await site.refusal(issuer.token(new_key()))


async def test_a_subject_passes_neither_for_a_local_caller_nor_for_another_issuers(tmp_path, issuer):
    with Issuer() as partner:
        async with web(tmp_path, trusting(issuer.settings(), partner.settings(name="partner"))) as site:
            tokens = [await site.token("alice"), issuer.token(), partner.token(), partner.token(sub="corp:alice")]
            names = [(await site.caller(token)).name for token in tokens]
            assert names == ["alice", "corp:alice", "partner:alice", "partner:corp:alice"]
            assert "not signed" in await site.refusal(partner.token(iss=issuer.url))


async def test_keys_are_fetched_once_for_a_crowd_again_on_rotation_and_not_for_every_guess(tmp_path, issuer):
    async with web(tmp_path, trusting(issuer.settings())) as site:
        await asyncio.gather(*(site.caller(issuer.token()) for _ in range(10)))
        assert len(issuer.asked("/keys")) == 1
        old, issuer.keys = issuer.token(), [new_key()]
        await site.caller(issuer.token())
        for token in [old, *(issuer.token(new_key()) for _ in range(20))]:
            await site.refusal(token)
        assert len(issuer.asked("/keys")) == 3


async def test_while_the_issuer_is_down_known_keys_work_and_others_do_not(tmp_path, issuer, monkeypatch):
    monkeypatch.setattr("isthmus.adapters.oauth.keys.FRESH_FOR", 0)
    async with web(tmp_path, trusting(issuer.settings())) as site:
        await site.caller(known := issuer.token())
        issuer.keys.append(new_key())
        issuer.down = True
        assert "cannot be fetched" in await site.refusal(issuer.token())
        await site.caller(known)


async def test_a_withdrawn_key_stops_working(tmp_path, issuer, monkeypatch):
    monkeypatch.setattr("isthmus.adapters.oauth.keys.FRESH_FOR", 0)
    async with web(tmp_path, trusting(issuer.settings())) as site, asyncio.timeout(30):
        await site.caller(token := issuer.token())
        issuer.keys = [new_key()]
        while (response := await site.send(token)).status_code == 200:
            pass
        assert response.status_code == 401


async def test_metadata_that_names_another_issuer_is_not_believed(tmp_path, issuer, caplog):
    issuer.answers["/.well-known/openid-configuration"]["issuer"] += "/"
    async with web(tmp_path, trusting(issuer.settings())) as site:
        await site.refusal(issuer.token())
        assert "to the last slash" in caplog.text
        await site.configure(trusting(issuer.settings(jwks_url=f"{issuer.url}/keys")))
        await site.caller(issuer.token())


async def test_opaque_tokens_are_introspected(tmp_path, issuer, monkeypatch):
    monkeypatch.setenv("TEST_SECRET", "s3cret")
    answers = {
        "good": issuer.claims(groups=["research"]),
        "machine": {"aud": AUDIENCE, "client_id": "robot"},
        "no-audience": issuer.claims(aud=None),
        "expired": issuer.claims(exp=int(time.time()) - 1),
        "refresh": issuer.claims(token_type="refresh_token"),
        "inactive": issuer.claims(active="true"),
    }
    issuer.answers["/check"] = lambda form: {"active": True, **answers[form["token"]]}
    entry = issuer.settings(introspection_url=f"{issuer.url}/check", client_id="gate", client_secret_env="TEST_SECRET")
    async with web(tmp_path, trusting(entry)) as site:
        assert await site.caller("good") == Caller("corp:alice", ("corp:research",))
        assert (await site.caller("machine")).name == "corp:robot"
        for token in ("no-audience", "expired", "refresh", "inactive"):
            await site.refusal(token)
        assert issuer.asked("/check")[0][1] == "Basic " + base64.b64encode(b"gate:s3cret").decode()
        issuer.down = True
        assert "cannot be checked" in await site.refusal("good", 503)


async def test_our_own_tokens_and_other_issuers_jwts_never_leave(tmp_path, issuer):
    async with web(tmp_path, trusting(issuer.settings(introspection_url=f"{issuer.url}/check"))) as site:
        ours = await site.token()
        for token in (ours[:-1], f'"{ours}"', f"x{ours}", "isth_access_x", issuer.token(iss="https://other.example")):
            await site.refusal(token)
    assert issuer.requests == []
