"""Tokens in the shapes that Entra, Okta, Keycloak and Zitadel give them, on each way in."""

import pytest

from isthmus.gateway.identity.callers import Caller
from tests.support.console import words
from tests.support.homes import write_home
from tests.support.issuer import new_key
from tests.support.oauth import HELLO, Connector, bearer, fields, returned, sign_in, web

pytestmark = pytest.mark.anyio
ROLES = {"realm_access": {"roles": ["ops"]}}
OVERAGE = {"_claim_names": {"groups": "src1"}, "_claim_sources": {"src1": {"endpoint": "https://graph.invalid/"}}}


def trusting(issuer, **keys):
    return {"auth": {"issuers": [issuer.settings(client_id="gate", **keys)]}}


def with_userinfo(issuer, answer):
    issuer.answers["/.well-known/openid-configuration"]["userinfo_endpoint"] = f"{issuer.url}/me"
    issuer.answers["/me"] = answer


async def come_back(site, issuer, access_token="opaque", **claims):
    """The gateway's answer to a browser that returns from the provider."""
    sent = returned(await sign_in(site.http, "", issuer="corp"))
    id_token = issuer.token(aud="gate", nonce=sent["nonce"], **claims)
    issuer.answers["/token"] = {"id_token": id_token, "access_token": access_token}
    return await site.http.get("/oauth/callback", params={"code": "c", "state": sent["state"]})


async def signed_in_as(site, issuer, access_token="opaque", **claims):
    response = await come_back(site, issuer, access_token, **claims)
    assert response.status_code == 303, response.text
    return await site.caller((await Connector(site.http).connect())["access_token"])


@pytest.mark.parametrize("marker", [OVERAGE, {"hasgroups": True}, {**OVERAGE, "groups": []}])
async def test_groups_that_were_left_out_are_refused_on_every_way_in(tmp_path, issuer, marker):
    issuer.answers["/check"] = {"active": True, **issuer.claims(**marker)}
    with_userinfo(issuer, {"sub": "alice"})
    async with web(tmp_path, trusting(issuer, introspection_url=f"{issuer.url}/check")) as site:
        assert "too many groups" in await site.refusal(issuer.token(**marker))
        assert "too many groups" in await site.refusal("opaque")
        for page in (await come_back(site, issuer, **marker), await come_back(site, issuer, issuer.token(**marker))):
            assert page.status_code == 403 and "too many groups" in page.text


async def test_an_overage_does_no_harm_where_the_groups_come_from_elsewhere(tmp_path, issuer):
    with_userinfo(issuer, {"sub": "alice", "groups": ["ops"]})
    async with web(tmp_path, trusting(issuer)) as site:
        assert (await signed_in_as(site, issuer, **OVERAGE)).groups == ("corp:ops",)
        await site.configure(trusting(issuer, groups_claim="roles"))
        assert (await site.caller(issuer.token(**OVERAGE, hasgroups=True, roles=["ops"]))).groups == ("corp:ops",)


async def test_one_person_is_one_caller_though_sub_differs(tmp_path, issuer):
    access_token = issuer.token(sub="dana@example.com", uid="00u1")
    async with web(tmp_path, trusting(issuer, subject_claim="uid")) as site:
        assert (await site.caller(access_token)).name == "corp:00u1"
        assert (await signed_in_as(site, issuer, access_token, sub="00u1")).name == "corp:00u1"
        assert 'no subject in "uid"' in await site.refusal(issuer.token(sub="robot"))
        await site.configure(trusting(issuer, subject_claim=["uid", "sub"]))
        assert (await site.caller(issuer.token(sub="robot"))).name == "corp:robot"
        assert (await site.caller(issuer.token(uid=42))).name == "corp:42"


async def test_an_address_is_asked_for_and_names_a_caller_unless_it_is_unverified(tmp_path, issuer):
    issuer.answers["/.well-known/openid-configuration"]["scopes_supported"] = ["openid", "email", "phone"]
    with_userinfo(issuer, {"sub": "alice", "email": "a@example.com"})
    async with web(tmp_path, trusting(issuer, subject_claim="email")) as site:
        assert returned(await sign_in(site.http, "", issuer="corp"))["scope"] == "openid email"
        assert (await signed_in_as(site, issuer, groups=[])).name == "corp:a@example.com"
        assert "not verified" in await site.refusal(issuer.token(email="a@example.com", email_verified=False))


async def test_a_persons_name_is_stored_with_the_task_and_is_not_who_they_are(tmp_path, issuer):
    async with web(tmp_path, trusting(issuer)) as site:
        before, after = [await site.caller(issuer.token(name=name)) for name in ("Zoë\n\u202eLi", "Zoë Wu")]
        assert (before.display_name, after.display_name) == ("Zoë Li", "Zoë Wu")
        assert {before, after} == {Caller("corp:alice")} and not before != after  # noqa: SIM202
        assert before != Caller("corp:alice", admin=True)
        assert (await site.caller(issuer.token(name=["odd"]))).display_name is None
        await site.configure(trusting(issuer, name_claim="nickname"))
        with_userinfo(issuer, {"sub": "alice", "nickname": "Zo"})
        assert (await signed_in_as(site, issuer, groups=[])).display_name == "Zo"
        with_userinfo(issuer, (500, {}))
        assert (await signed_in_as(site, issuer, groups=[])).display_name is None


@pytest.mark.parametrize(
    ("claim", "claims"),
    [
        ("realm_access.roles", ROLES),
        ("resource_access.agents.example.com.roles", {"resource_access": {"agents.example.com": {"roles": ["ops"]}}}),
        ("urn:zitadel:iam:org:project:roles", {"urn:zitadel:iam:org:project:roles": {"ops": {"1": "example.com"}}}),
    ],
)
async def test_roles_that_are_only_in_the_access_token_count_on_every_way_in(tmp_path, issuer, claim, claims):
    with_userinfo(issuer, (401, {}))
    async with web(tmp_path, trusting(issuer, groups_claim=claim, admin_groups=["ops"])) as site:
        expected = Caller("corp:alice", ("corp:ops",), True)
        assert await site.caller(issuer.token(**claims)) == expected
        assert await signed_in_as(site, issuer, issuer.token(aud="account", **claims)) == expected


async def test_roles_behind_an_opaque_access_token_count_at_sign_in(tmp_path, issuer):
    issuer.answers["/check"] = {"active": True, **issuer.claims(**ROLES)}
    settings = trusting(issuer, groups_claim="realm_access.roles", introspection_url=f"{issuer.url}/check")
    async with web(tmp_path, settings) as site:
        assert await signed_in_as(site, issuer) == await site.caller("opaque") == Caller("corp:alice", ("corp:ops",))


async def test_an_access_token_gives_roles_only_if_the_issuer_signed_it_for_that_person(tmp_path, issuer):
    async with web(tmp_path, trusting(issuer, groups_claim="realm_access.roles")) as site:
        for token in (issuer.token(sub="bob", **ROLES), issuer.token(iss="https://other.invalid", **ROLES)):
            assert (await signed_in_as(site, issuer, token)).groups == ()
        assert "not signed" in (await come_back(site, issuer, issuer.token(new_key(), **ROLES))).text
        assert (await signed_in_as(site, issuer, issuer.token(new_key()), **ROLES)).groups == ("corp:ops",)


async def test_somebody_who_only_decides_is_named_as_at_their_last_sign_in(tmp_path, issuer):
    write_home(tmp_path, policies={"held": {"approval": {"when": "always", "by": ["corp:risk"]}}})
    async with web(tmp_path, trusting(issuer)) as site:
        await site.http.post("/a2a/echo/tasks/send", json=HELLO, headers=bearer(await site.token("alice")))
        await come_back(site, issuer, sub="00u1", name="Dana Scully", groups=["risk"])
        form = fields(await site.http.get("/console/approvals"))
        await site.http.post(f"/console/approvals/{form['approval']}", data={**form, "decision": "approved"})
        await sign_in(site.http, await site.token("root", admin=True))
        assert "Approved by Dana Scully ( corp:00u1 )" in words((await site.http.get("/console/decisions")).text)
