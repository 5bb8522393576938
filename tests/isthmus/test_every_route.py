"""A new route is walked as soon as it is registered. To leave one open, name it here."""

import asyncio

import pytest

from tests.support.homes import write_home
from tests.support.issuer import Issuer
from tests.support.oauth import bearer, fields, sign_in, web
from tests.support.sweep import CARDS, POLICIES, PRIVATE, SETTINGS, probes, target_of

pytestmark = pytest.mark.anyio

OPEN = {
    "/healthz",
    "/readyz",
    "/.well-known/agent-card.json",
    "/.well-known/agent.json",
    "/.well-known/agent-registration.json",
    "/.well-known/jwks.json",
    "/.well-known/oauth-protected-resource{rest:path}",
    "/.well-known/oauth-authorization-server{rest:path}",
    "/.well-known/openid-configuration{rest:path}",
    *(
        f"/oauth/{name}"
        for name in ("jwks", "sign-in", "callback", "sign-out", "authorize", "register", "token", "revoke")
    ),
    *(f"/oauth/{name}" for name in ("accounts", "client.json", "connect", "connected", "disconnect")),
    *(f"/console/static/{name}" for name in ("console.css", "console.js", "icon.svg")),
}
METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")


@pytest.fixture(scope="module")
async def site(tmp_path_factory):
    home = write_home(tmp_path_factory.mktemp("home"), policies=POLICIES)
    with Issuer() as receiver:
        receiver.answers[f"/{PRIVATE}"] = {}
        async with web(home, SETTINGS, CARDS) as running:
            running.alice = await running.token("alice")
            running.targets = [
                await target_of(running.http, running.alice, name, receiver.url) for name in ("asker", "held")
            ]
            yield running


async def send(site, probe, headers):
    content = {"data" if probe.method == "POST" else "params": probe.form, "json": probe.json}
    # A stream on somebody else's paused task would never end.
    async with asyncio.timeout(60):
        return await site.http.request(probe.method, probe.path, headers=probe.headers | headers, **content)


async def state(site):
    tasks = [await site.gateway.services.store.task(target.task) for target in site.targets]
    paths = [f"/a2a/{each.agent}/rest/tasks/{each.task}/pushNotificationConfigs" for each in site.targets]
    return tasks, [(await site.http.get(path, headers=bearer(site.alice))).json() for path in paths]


@pytest.mark.parametrize("headers", [{}, bearer("isth_wrong")], ids=["no token", "a wrong token"])
async def test_without_a_token_only_the_listed_routes_answer(site, headers):
    answered = set()
    for probe in {probe.route: probe for probe in probes(site.app.routes, site.targets[0])}.values():
        for method in METHODS:
            response = await send(site, probe._replace(method=method, json=None), headers)
            assert PRIVATE not in response.text
            if response.status_code == 401 and response.headers["www-authenticate"].startswith("Bearer"):
                continue
            if response.status_code != 404 or not ("/.well-known/" in probe.path or probe.path.startswith("/v1/")):
                answered.add(probe.route)
    assert answered == OPEN


@pytest.mark.parametrize("with_cookie", [False, True], ids=["token", "cookie"])
async def test_another_caller_sees_and_changes_nothing(site, with_cookie):
    before, token, csrf = await state(site), await site.token(f"mallory{with_cookie}"), ""
    if with_cookie:
        await sign_in(site.http, token)
        csrf = fields(await site.http.get("/console/agents/echo"))["csrf"]
    for target in site.targets:
        # POSTs last: in the older dialects, sending to an id makes it an alias of the sender's own task.
        for probe in sorted(probes(site.app.routes, target, csrf), key=lambda each: each.method == "POST"):
            if probe.route != "/oauth/sign-out":
                response = await send(site, probe, {} if with_cookie else bearer(token))
                assert response.status_code < 500 and PRIVATE not in response.text, probe
                by_id = probe.method != "POST" and target.task in probe.path
                if by_id or probe.path.startswith(("/metrics", "/approvals/")):
                    assert not response.is_success, probe
    site.http.cookies.clear()
    assert await state(site) == before


async def test_the_same_requests_do_show_the_owner_her_tasks(site):
    shown = set()
    for probe in probes(site.app.routes, site.targets[0]):
        reads = probe.method == "GET" or "get" in str((probe.json or {}).get("method")).lower()
        if reads and "subscribe" not in probe.path and PRIVATE in (await send(site, probe, bearer(site.alice))).text:
            shown.add(probe.route)
    assert {"/", "/a2a/{agent}/", "/rest/tasks", "/rest/tasks/{taskId}/pushNotificationConfigs/{id}"} <= shown
    assert {"/console/runs/{id}", "/console/runs/{id}/{holder}/{position}/{part}"} <= shown
    assert site.targets[1].approval != "none"
