import pytest

from isthmus.adapters.http.origins import exposure_warning
from isthmus.gateway.config.settings import Settings
from tests.support.oauth import HELLO, bearer, web

pytestmark = pytest.mark.anyio
SETTINGS = {
    "public_url": "https://agents.example.com:443",
    "allowed_hosts": ["gateway.internal", "*.svc.example.com"],
    "cors_origins": ["https://app.example.com"],
}


async def statuses(site, header, values, **headers):
    headers |= bearer(await site.token())
    return {(await site.http.get("/approvals", headers={**headers, header: value})).status_code for value in values}


async def test_only_known_names_and_plain_addresses_are_answered(tmp_path):
    async with web(tmp_path, SETTINGS) as site:
        known = ["localhost:1", "[::1]:8700", "192.0.2.7:8700", "AGENTS.example.com", "gateway.internal:80"]
        assert await statuses(site, "Host", [*known, "a.svc.example.com"]) == {200}
        foreign = ["evil.example", "localhost.evil.example", "127.0.0.1.evil.example", "localhost@evil.example", ""]
        assert await statuses(site, "Host", [*foreign, 'localhost"', "localhost:99999", "[::::]"]) == {403}
        assert (await site.http.get("/healthz", headers={"Host": "pod-7"})).status_code == 200


async def test_a_foreign_origin_is_refused_even_with_a_token(tmp_path):
    async with web(tmp_path, SETTINGS) as site:
        own = ["http://localhost:6274", "https://agents.example.com", "https://app.example.com", "http://192.0.2.7:87"]
        assert await statuses(site, "Origin", [*own, "https://gateway.internal"], Host="192.0.2.7:87") == {200}
        foreign = ["https://evil.example", "null", "http://192.0.2.8:87", "http://app.example.com", "file://localhost"]
        assert await statuses(site, "Origin", foreign, Host="192.0.2.7:87") == {403}
        assert await statuses(site, "Origin", ["null"], **{"Sec-Fetch-Site": "same-origin"}) == {200}


async def test_cors_is_for_listed_origins_and_follows_the_settings(tmp_path):
    page = {"Origin": "https://app.example.com"}
    wanted = "authorization, a2a-version, mcp-session-id, mcp-param-region"
    preflight = page | {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": wanted}
    async with web(tmp_path) as site:
        assert (await site.http.options("/mcp", headers=preflight)).status_code == 403
        await site.configure(SETTINGS)
        response = await site.http.options("/mcp", headers=preflight)
        assert (response.status_code, response.headers["access-control-allow-headers"]) == (204, wanted)
        token = bearer(await site.token())
        for path, headers, status in [("/mcp", {}, 401), ("/tasks/send", token, None), ("/nowhere", token, 404)]:
            response = await site.http.post(path, json=HELLO, headers=page | headers)
            assert response.headers["access-control-allow-origin"] == page["Origin"]
            assert "WWW-Authenticate" in response.headers["access-control-expose-headers"]
            assert status in (None, response.status_code) and "access-control-allow-credentials" not in response.headers
        unlisted = await site.http.get("/healthz", headers={"Origin": "http://localhost:6274"})
        assert "access-control-allow-origin" not in unlisted.headers


@pytest.mark.parametrize(
    ("host", "public_url", "warns"),
    [
        ("127.0.0.1", None, False),
        ("::1", None, False),
        ("0.0.0.0", None, True),
        ("::", "http://agents.example.com", True),
        ("0.0.0.0", "https://agents.example.com", False),
    ],
)
def test_serving_beyond_loopback_without_https_warns(host, public_url, warns):
    assert bool(exposure_warning(host, Settings(public_url=public_url))) == warns


async def test_a_cache_is_told_that_answers_depend_on_the_origin_even_when_none_was_sent(tmp_path):
    async with web(tmp_path, {"cors_origins": ["https://app.example.com"]}) as site:
        headers = (await site.http.get("/.well-known/agent-card.json")).headers
    assert "Origin" in headers["vary"] and "access-control-allow-origin" not in headers
