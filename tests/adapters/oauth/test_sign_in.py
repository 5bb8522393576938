import pytest

from isthmus.gateway.clock import HOUR
from tests.support.oauth import BASE, Connector, fields, returned, sign_in, web

pytestmark = pytest.mark.anyio


async def signed_in(site):
    connector = Connector(site.http)
    await connector.register()
    return (await connector.ask()).status_code == 200


async def test_a_token_signs_a_browser_in_but_the_cookie_opens_no_bearer_route(tmp_path):
    async with web(tmp_path) as site:
        assert not await signed_in(site)
        response = await sign_in(site.http, token := await site.token(), next="/console/runs?state=failed")
        assert response.headers["location"] == f"{BASE}/console/runs?state=failed"
        cookie = response.headers["set-cookie"]
        assert "HttpOnly" in cookie and "SameSite=lax" in cookie and token not in cookie
        assert await signed_in(site)
        assert (await site.http.get("/approvals")).status_code == 401
        await site.refusal(cookie.partition("=")[2].partition(";")[0])


async def test_behind_tls_the_cookie_is_bound_to_the_host(tmp_path):
    url = "https://agents.example.com"
    async with web(tmp_path, {"public_url": url}, base=url) as site:
        cookie = (await sign_in(site.http, await site.token())).headers["set-cookie"]
        assert cookie.startswith("__Host-") and "Secure" in cookie


async def test_next_never_leads_off_the_gateway(tmp_path):
    async with web(tmp_path) as site:
        token = await site.token()
        for path in (
            "//evil.example",
            "https://evil.example",
            "/\\evil.example",
            "@evil.example",
            "/a\r\nX: y",
            ".evil",
        ):
            assert (await sign_in(site.http, token, next=path)).headers["location"] == f"{BASE}/console"


async def test_a_wrong_token_is_neither_let_in_nor_shown_again(tmp_path):
    async with web(tmp_path) as site:
        response = await sign_in(site.http, "isth_wrong")
        assert response.status_code == 403 and "not known" in response.text and "isth_wrong" not in response.text
        assert "frame-ancestors 'none'" in response.headers["content-security-policy"]
        assert not await signed_in(site)


async def test_another_site_cannot_sign_a_browser_in(tmp_path):
    async with web(tmp_path) as site:
        form = {**fields(await site.http.get("/oauth/sign-in")), "token": await site.token("mallory")}
        planted = await site.http.post("/oauth/sign-in", data=form, headers={"Sec-Fetch-Site": "same-site"})
        site.http.cookies.clear()
        assert planted.status_code == (await site.http.post("/oauth/sign-in", data=form)).status_code == 403
        assert not await signed_in(site)


async def test_signing_out_needs_the_csrf_token_and_ends_a_copied_cookie(tmp_path):
    async with web(tmp_path) as site:
        await sign_in(site.http, await site.token())
        await (connector := Connector(site.http)).register()
        form, copied = fields(await connector.ask()), dict(site.http.cookies)
        assert (await site.http.post("/oauth/sign-out", data={"csrf": "é"})).status_code == 403
        assert await signed_in(site)
        assert (await site.http.post("/oauth/sign-out", data=form)).status_code == 303
        site.http.cookies = copied
        assert not await signed_in(site)


async def test_a_session_ends_with_its_token_or_after_twelve_hours(tmp_path, later):
    async with web(tmp_path) as site:
        await sign_in(site.http, await site.token())
        await site.gateway.tokens.revoke("alice")
        assert not await signed_in(site)
        for lifetime, wait in [(HOUR, HOUR), (None, 12 * HOUR)]:
            await sign_in(site.http, await site.token("bob", lifetime))
            assert await signed_in(site)
            later(wait)
            assert not await signed_in(site)


@pytest.mark.parametrize(
    ("claims", "answer", "cause"),
    [
        ({}, {}, None),
        ({}, {"state": "another"}, "another browser"),
        ({}, {"iss": "https://other.example.com"}, "another provider"),
        ({}, {"code": "", "error": "access_denied"}, "did not sign you in"),
        ({"nonce": "replayed"}, {}, "another sign-in"),
        ({"aud": "another-client"}, {}, "another audience"),
    ],
)
async def test_a_providers_answer_must_belong_to_this_sign_in(tmp_path, issuer, claims, answer, cause):
    async with web(tmp_path, {"auth": {"issuers": [issuer.settings(client_id="gate")]}}) as site:
        sent = returned(await sign_in(site.http, "", issuer="corp"))
        issuer.answers["/token"] = {"id_token": issuer.token(**{"aud": "gate", "nonce": sent["nonce"], **claims})}
        response = await site.http.get("/oauth/callback", params={"code": "c", "state": sent["state"], **answer})
        assert (cause or "") in response.text
        assert await signed_in(site) == (cause is None)


async def test_a_provider_that_is_down_is_named(tmp_path, issuer):
    issuer.down = True
    async with web(tmp_path, {"auth": {"issuers": [issuer.settings(client_id="gate")]}}) as site:
        response = await sign_in(site.http, "", issuer="corp")
        assert response.status_code == 503 and "Signing in with corp failed" in response.text
