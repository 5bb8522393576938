import asyncio

import pytest

from isthmus.gateway.clock import DAY, HOUR, MINUTE, SECOND
from isthmus.gateway.identity.callers import Caller
from tests.support.core import until
from tests.support.homes import isthmus, python_card
from tests.support.oauth import BASE, REDIRECT, VERIFIER, Connector, bearer, decide, fields, returned, sign_in, web

pytestmark = pytest.mark.anyio
on_each_store = pytest.mark.usefixtures("store")


@pytest.fixture
async def site(request, tmp_path):
    if "store" in request.fixturenames:
        request.getfixturevalue("store")
    async with web(tmp_path) as running:
        yield running


@pytest.fixture
async def connector(site):
    await sign_in(site.http, await site.token())
    await (registered := Connector(site.http)).register()
    return registered


def error(response):
    return response.status_code, response.json()["error"]


async def test_the_code_goes_back_with_the_state_and_the_issuer(site, connector):
    response = await decide(site.http, await connector.ask())
    assert response.headers["location"].startswith(f"{REDIRECT}?code=")
    assert (returned(response)["state"], returned(response)["iss"]) == ("a b&c", BASE)
    denied = await decide(site.http, await connector.ask(), "deny")
    assert returned(denied) == {"error": "access_denied", "state": "a b&c", "iss": BASE}


async def test_consent_names_the_client_as_text_and_cannot_be_forged(site, connector):
    await connector.register(client_name="<b>Desk\u202e</b>")
    page = await connector.ask()
    assert "<bdi>&lt;b&gt;Desk&lt;/b&gt;</bdi>" in page.text and "app.example.com" in page.text
    forged = await site.http.post("/oauth/authorize", data={**fields(page), "csrf": "0", "decision": "allow"})
    assert forged.status_code == 403
    assert (await connector.ask(decision="allow")).status_code == 200


@on_each_store
async def test_a_reused_code_revokes_what_it_gave(connector, later):
    tokens = (await connector.redeem(code := await connector.code(resource=BASE))).json()
    later(10 * MINUTE)
    tokens = (await connector.refresh(tokens)).json()
    assert await connector.status(tokens) == 200
    assert error(await connector.redeem(code)) == (400, "invalid_grant")
    assert await connector.status(tokens) == 401


@on_each_store
async def test_a_reused_refresh_token_revokes_its_family_and_no_other(connector, later):
    first, other = await connector.connect(), await connector.connect()
    second = (await connector.refresh(first)).json()
    assert second["refresh_token"] != first["refresh_token"] and await connector.status(second) == 200
    later(6 * SECOND)
    assert (await connector.refresh(first)).status_code == 200
    later(6 * SECOND)
    assert error(await connector.refresh(first)) == error(await connector.refresh(second)) == (400, "invalid_grant")
    assert [await connector.status(each) for each in (first, second, other)] == [401, 401, 200]


@on_each_store
async def test_windows_that_refresh_at_once_on_two_replicas_all_go_on(connector, tmp_path, later):
    first = await connector.connect()
    async with web(tmp_path) as replica:
        windows = [connector, Connector(replica.http, connector.id)] * 2
        responses = await asyncio.gather(*(window.refresh(first) for window in windows))
        assert [response.status_code for response in responses] == [200] * 4
        for window, response in zip(windows, responses, strict=True):
            later(HOUR)
            assert await window.status((await window.refresh(response.json())).json()) == 200


async def test_the_grace_does_not_bring_back_a_revoked_grant(site, connector):
    first = await connector.connect()
    await connector.refresh(first)
    await site.http.post("/oauth/revoke", data={"client_id": connector.id, "token": first["access_token"]})
    assert error(await connector.refresh(first)) == (400, "invalid_grant")


@pytest.mark.parametrize("unusable", ["cursor://editor/oauth/callback", "com.example.app:/cb", "http://a.example/"])
async def test_a_redirect_that_cannot_be_used_costs_only_itself(connector, unusable):
    loopback = "http://localhost:8787/callback"
    response = await connector.register(redirect_uris=[unusable, loopback])
    assert (response.status_code, response.json()["redirect_uris"]) == (201, [loopback])
    assert (await connector.redeem(await connector.code(redirect_uri=loopback), redirect_uri=loopback)).is_success
    refused = await connector.ask(redirect_uri=unusable)
    assert refused.status_code == 400 and "https, or http on loopback" in refused.text


async def test_a_registration_gets_a_method_that_both_sides_have(connector):
    preferred = {"token_endpoint_auth_method": "private_key_jwt"}
    assert error(await connector.register(**preferred)) == (400, "invalid_client_metadata")
    response = await connector.register(**preferred, token_endpoint_auth_methods_supported=["private_key_jwt", "none"])
    assert response.json()["token_endpoint_auth_method"] == "none"
    assert await connector.status(await connector.connect()) == 200


async def test_a_resource_may_be_the_url_as_it_was_typed_and_be_given_twice(connector):
    typed = f"{BASE}/mcp/?team=blue"
    assert (await connector.redeem(await connector.code(resource=[typed, typed]), resource=typed)).is_success
    assert (await connector.ask(resource=[BASE, typed])).status_code == 400


@on_each_store
async def test_of_many_who_redeem_one_code_at_once_one_succeeds(connector):
    code = await connector.code()
    responses = await asyncio.gather(*(connector.redeem(code) for _ in range(8)))
    assert sorted(response.status_code for response in responses) == [200] + [400] * 7


async def test_a_code_needs_its_verifier_client_redirect_and_resource(site, connector, later):
    await (other := Connector(site.http)).register()
    code = await connector.code()
    for change in ({"code_verifier": VERIFIER[::-1]}, {"client_id": other.id}, {"redirect_uri": REDIRECT + "/"}):
        assert error(await connector.redeem(code, **change)) == (400, "invalid_grant")
    assert error(await connector.redeem(code, code_verifier="")) == (400, "invalid_request")
    assert error(await connector.redeem(code, resource=BASE)) == (400, "invalid_target")
    assert error(await connector.refresh({"refresh_token": code})) == (400, "invalid_grant")
    later(2 * MINUTE)
    assert "expired" in (await connector.redeem(code)).text


async def test_a_token_is_bound_to_its_resource(site, connector):
    tokens = await connector.connect(resource=f"{BASE}/mcp")
    assert "another resource" in await site.refusal(tokens["access_token"])
    assert (await site.http.delete("/mcp", headers=bearer(tokens["access_token"]))).status_code not in (401, 403)
    elsewhere = await site.http.delete("http://127.0.0.1/mcp", headers=bearer(tokens["access_token"]))
    assert elsewhere.status_code == 401
    await site.refusal(tokens["refresh_token"])
    assert (await sign_in(site.http, tokens["access_token"])).status_code == 403


async def test_redirects_match_exactly_but_for_a_loopback_port(connector):
    await connector.register(redirect_uris=[REDIRECT, "http://127.0.0.1:1234/cb"])
    assert (await connector.ask(redirect_uri="http://127.0.0.1:5678/cb")).status_code == 200
    near = [f"{REDIRECT}/", f"{REDIRECT}?a", REDIRECT.replace(".com", ".com:444"), "http://localhost:1234/cb", ""]
    for uri in [*near, "http://127.0.0.1:1234/cb/..", "http://127.0.0.1:1@evil.example/cb"]:
        response = await connector.ask(redirect_uri=uri)
        assert response.status_code == 400 and 'href="http' not in response.text


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"code_challenge": ""}, "invalid_request"),
        ({"response_type": "token"}, "unsupported_response_type"),
        ({"resource": "https://other.example.com/mcp"}, "invalid_target"),
    ],
)
async def test_a_bad_request_is_sent_back_unasked_only_to_loopback(connector, change, code):
    await connector.register(redirect_uris=[REDIRECT, "http://localhost/cb"])
    assert returned(await connector.ask(redirect_uri="http://localhost:9/cb", **change))["error"] == code
    shown = await connector.ask(**change)
    assert shown.status_code == 400 and f"{REDIRECT}?error={code}" in shown.text


async def test_unsafe_redirects_cannot_be_registered(connector):
    unsafe = [
        "http://app.example.com/",
        "javascript:alert(1)",
        "https://a@b.example/",
        "https://a.example\\@b.example/",
    ]
    for uris in [*([uri] for uri in unsafe), [f"{REDIRECT}#x"], [], [5], REDIRECT, [REDIRECT] * 11]:
        assert error(await connector.register(redirect_uris=uris)) == (400, "invalid_redirect_uri")


async def test_a_confidential_client_must_show_its_secret(site, connector):
    secret = (await connector.register(token_endpoint_auth_method=None)).json()["client_secret"]
    code = await connector.code()
    assert error(await connector.redeem(code)) == (401, "invalid_client")
    tokens = (await connector.redeem(code, client_secret=secret)).json()
    form = {"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]}
    assert (await site.http.post("/oauth/token", data=form, auth=(connector.id, "no"))).status_code == 401
    assert (await site.http.post("/oauth/token", data=form, auth=(connector.id, secret))).status_code == 200
    stored = b"".join(path.read_bytes() for path in (site.gateway.home.path / ".isthmus").iterdir() if path.is_file())
    for each in (secret, code, tokens["access_token"], tokens["refresh_token"], *site.http.cookies.values()):
        assert each.encode() not in stored


async def test_a_client_revokes_only_its_own_grant(site, connector):
    tokens = await connector.connect()
    await (other := Connector(site.http)).register()
    for client, status in [(other, 200), (connector, 401)]:
        form = {"client_id": client.id, "token": tokens["refresh_token"]}
        assert (await site.http.post("/oauth/revoke", data=form)).status_code == 200
        assert await connector.status(tokens) == status


@on_each_store
async def test_a_grant_neither_exceeds_nor_outlives_its_token(site, connector, later):
    await sign_in(site.http, await site.token("bob", 90 * MINUTE, groups=("interns",), agents=("echo",)))
    tokens = await connector.connect()
    assert await site.caller(tokens["access_token"]) == Caller("bob", ("interns",), False, ("echo",))
    later(HOUR)
    assert await connector.status(tokens) == 401
    tokens = (await connector.refresh(tokens)).json()
    assert tokens["expires_in"] <= 1800 and await connector.status(tokens) == 200
    later(30 * MINUTE)
    assert await connector.status(tokens) == 401 and error(await connector.refresh(tokens)) == (400, "invalid_grant")


@on_each_store
async def test_revoking_a_token_ends_its_grants(site, connector):
    tokens = await connector.connect()
    await site.gateway.tokens.revoke((await site.gateway.tokens.all())[0].id)
    assert await connector.status(tokens) == 401 and error(await connector.refresh(tokens)) == (400, "invalid_grant")


async def test_a_subjects_grant_follows_the_settings_and_is_revoked_by_name(site, connector, issuer, tmp_path):
    async def connect():
        sent = returned(await sign_in(site.http, "", issuer="corp"))
        issuer.answers["/token"] = {"id_token": issuer.token(aud="gate", nonce=sent["nonce"], groups=["ops"])}
        await site.http.get("/oauth/callback", params={"code": "c", "state": sent["state"]})
        return await connector.connect()

    await site.configure({"auth": {"issuers": [issuer.settings(client_id="gate", admin_groups=["ops"])]}})
    tokens = await connect()
    assert await site.caller(tokens["access_token"]) == Caller("corp:alice", ("corp:ops",), True)
    await site.configure({"auth": {"issuers": [issuer.settings(client_id="gate")]}})
    assert not (await site.caller(tokens["access_token"])).admin

    assert '"client": "Desk"' in (await asyncio.to_thread(isthmus, tmp_path, "token", "grants", "--json")).stdout
    revoked = await asyncio.to_thread(isthmus, tmp_path, "token", "revoke", "corp:alice")
    assert revoked.stdout.count("Revoked grant_") == 2 and await connector.status(tokens) == 401

    tokens = await connect()
    await site.configure({"auth": {"issuers": []}})
    assert "no longer in auth.issuers" in await site.refusal(tokens["access_token"])


@on_each_store
async def test_registrations_are_limited_and_unused_ones_make_room(tmp_path, later):
    async with web(tmp_path, {"limits": {"registered_clients": 2}}) as site:
        await sign_in(site.http, await site.token())
        used, unused, third = (Connector(site.http) for _ in range(3))
        tokens = await used.connect()
        await unused.register()
        full = await third.register()
        assert full.status_code == 429 and "limits.registered_clients" in full.text
        later(DAY)
        assert (await third.register()).status_code == 201
        assert (await used.refresh(tokens)).status_code == 200
        assert "not registered" in (await unused.ask()).text


async def test_discovery_holds_under_a_path_prefix(tmp_path):
    base = "https://example.com/agents"
    async with web(tmp_path, {"public_url": base}) as site:
        challenge = (await site.http.post("/mcp")).headers["www-authenticate"]
        assert f'resource_metadata="{base}/.well-known/oauth-protected-resource/mcp"' in challenge
        for path, resource in [("/mcp", f"{base}/mcp"), ("/agents/mcp", f"{base}/mcp"), ("", base), ("/agents", base)]:
            found = (await site.http.get(f"/.well-known/oauth-protected-resource{path}")).json()
            assert (found["resource"], found["authorization_servers"]) == (resource, [base])
        for name in ("oauth-authorization-server", "oauth-authorization-server/agents", "openid-configuration"):
            found = (await site.http.get(f"/.well-known/{name}")).json()
            assert (found["issuer"], found["token_endpoint"]) == (base, f"{base}/oauth/token")
        for path in ("/.well-known/oauth-authorization-server/mcp", "/.well-known/x", "/mcp/.well-known/x"):
            assert (await site.http.get(path)).status_code == 404


async def test_a_spent_secret_ends_its_grant_only_in_the_hands_of_its_client(site, connector):
    first = (await connector.redeem(code := await connector.code(resource=BASE))).json()
    second = (await connector.refresh(first)).json()
    await (other := Connector(site.http)).register()
    replays = [connector.redeem(code, code_verifier=VERIFIER[::-1]), other.redeem(code), other.refresh(first)]
    assert [error(each) for each in await asyncio.gather(*replays)] == [(400, "invalid_grant")] * 3
    assert await connector.status(second) == 200


@on_each_store
async def test_a_flood_of_registrations_gives_way_oldest_first(tmp_path, later):
    async with web(tmp_path, {"limits": {"registered_clients": 3}}) as site:
        await sign_in(site.http, await site.token())
        used, older, newer, wanted = (Connector(site.http) for _ in range(4))
        await used.connect()
        for unused in (older, newer):
            await unused.register()
            later(MINUTE)
        assert (await wanted.register()).status_code == 429
        later(15 * MINUTE)
        assert (await wanted.register()).status_code == 201
        assert [(await each.ask()).status_code for each in (used, older, newer, wanted)] == [200, 400, 200, 200]


@on_each_store
@pytest.mark.parametrize("ending", ["revoked", "expired"])
async def test_a_call_in_progress_outlasts_its_access_token_but_not_its_grant(tmp_path, later, monkeypatch, ending):
    monkeypatch.setattr("isthmus.adapters.http.open_requests.INTERVAL", 0.01)
    async with web(tmp_path, cards={"waiter": python_card("waiter")}) as site:
        await sign_in(site.http, await site.token())
        tokens = await (connector := Connector(site.http)).connect()
        body = {"message": {"role": "user", "parts": [{"type": "text", "text": str(tmp_path / "a")}]}}
        headers = bearer(tokens["access_token"])
        call = asyncio.create_task(site.http.post("/a2a/waiter/tasks/send", json=body, headers=headers))
        await until((tmp_path / "a.started").exists)
        later(HOUR)
        assert await connector.status(tokens) == 401 and (await connector.refresh(tokens)).status_code == 200
        assert not (await asyncio.wait([call], timeout=0.3))[0]
        if ending == "revoked":
            await site.gateway.tokens.revoke("alice")
        else:
            later(90 * DAY)
        await until(call.done)
        assert call.result().status_code == 401 and ending in call.result().text
