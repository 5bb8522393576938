"""Damaged requests to every route of a real server. ISTHMUS_TEST_FUZZ=N sends N of them.

No damage makes a URL out of anything, or changes one, so the gateway is never pointed at another host.
"""

import asyncio
import json
import os
import random
from collections import Counter, defaultdict
from urllib.parse import quote, urlencode

import httpx2
import pytest

from tests.support.homes import Server, write_home
from tests.support.issuer import Issuer
from tests.support.oauth import Connector, bearer, fields, sign_in, web
from tests.support.sweep import CARDS, POLICIES, SETTINGS, probes, target_of

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("store")]

REQUESTS = int(os.environ.get("ISTHMUS_TEST_FUZZ", "600"))
ROUND = 300
WORDS = [
    "",
    " ",
    "\0",
    "a\0b",
    "\ud800",
    "é😀\u202e",
    "../..",
    "%",
    "%ff",
    "'\"<>&",
    "\r\nX: y",
    "-1",
    "0",
    "²",
    "٣",
    "NaN",
]
WORDS += ["1e999", "9" * 30, "9" * 5000, "x" * 5000, "[", "{}", "null", "=", "a.b", "*", "0001-01-01T00:00:00+23:59"]
VALUES = [
    *WORDS,
    None,
    True,
    False,
    0,
    -1,
    2**31,
    2**63,
    -(2**63) - 1,
    10**400,
    0.5,
    1e308,
    1e-320,
    float("nan"),
    [],
    {},
]
VALUES += [[None], [[]], {"": {}}, {"\0": 1}, json.loads("[" * 80 + "]" * 80)]
KEYS = [
    "pageToken",
    "pageSize",
    "historyLength",
    "status",
    "statusTimestampAfter",
    "metadata",
    "configuration",
    "skill",
]
KEYS += [
    "cursor",
    "state",
    "agent",
    "caller",
    "period",
    "after",
    "before",
    "issuer",
    "resource",
    "requestState",
    "tool",
]
HEADERS = ["A2A-Version", "Accept", "Content-Type", "Last-Event-ID", "Mcp-Session-Id", "MCP-Protocol-Version", "Origin"]
HEADERS += ["Authorization", "Cookie", "Host", "If-None-Match", "traceparent", "X-Forwarded-For", "X-Forwarded-Proto"]


def damaged(value, chance, pool):
    """With one value somewhere in it replaced, removed or added."""
    if not isinstance(value, dict | list) or not value:
        return chance.choice(pool)
    copy = value.copy()
    key = chance.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    if isinstance(copy, dict) and "params" in copy and chance.random() < 0.7:
        key = "params"
    action = chance.random()
    if action < 0.1:
        del copy[key]
    elif action < 0.25 and isinstance(copy, dict):
        copy[chance.choice(KEYS)] = chance.choice(pool)
    else:
        copy[key] = chance.choice(pool) if action < 0.4 else damaged(copy[key], chance, pool)
    return copy


def request_from(probe, chance):
    path, headers, value, form = probe.path, dict(probe.headers), probe.json, probe.form
    for _ in range(chance.choice([1, 1, 2, 3])):
        where = chance.random()
        if where < 0.12:
            segments = path.split("/")
            segments[chance.randrange(1, len(segments))] = quote(chance.choice(WORDS), "%", errors="surrogatepass")
            path = "/" + "/".join(segments).lstrip("/")
        elif where < 0.24:
            word = chance.choice(["", "", "Bearer ", "Basic "]) + chance.choice(WORDS)
            sendable = word.encode(errors="surrogatepass").translate(None, b"\0\r\n").strip()
            headers[chance.choice(HEADERS)] = sendable
        elif form:
            form = damaged(form, chance, WORDS)
        else:
            value = damaged(value, chance, VALUES)
    encoded = urlencode(form or {}, errors="surrogatepass")
    if probe.method != "POST":
        return f"{path}?{encoded}", headers, b""
    body = (encoded if form else json.dumps(value)).encode()
    return path, headers, body[: chance.randrange(len(body) + 1)] + b"\xff" if chance.random() < 0.03 else body


@pytest.mark.timeout(180 + REQUESTS // 10)
async def test_no_damaged_request_makes_the_gateway_fail(tmp_path):
    home, chance, statuses, failures = write_home(tmp_path, policies=POLICIES), random.Random(REQUESTS), Counter(), {}
    async with web(home, SETTINGS, CARDS) as site:
        routes, token = site.app.routes, await site.token("root", admin=True)

    async def attempt(http, probe):
        path, headers, body = request_from(probe, chance)
        async with http.stream(probe.method, path, headers=bearer(token) | headers, content=body) as response:
            endless = "event-stream" in response.headers.get("content-type", "") and "ubscribe" in f"{path}{body}"
            answer = b"" if endless else await response.aread()
        statuses[response.status_code] += 1
        if response.status_code >= 500 or b'"code":-32603' in answer:
            failures[probe.method, probe.route] = f"{path[:200]} {str(headers)[-200:]} {body[:600]} {answer[:200]}"

    with Issuer() as receiver, Server(home) as server:
        async with httpx2.AsyncClient(base_url=server.url, timeout=90) as http:
            await (connector := Connector(http)).register(redirect_uris=[receiver.url])
            for _ in range(0, REQUESTS, ROUND):
                await sign_in(http, token)
                csrf, areas = fields(await http.get("/console/agents/echo"))["csrf"], defaultdict(list)
                for agent in ("asker", "held"):
                    for probe in probes(routes, await target_of(http, token, agent, receiver.url), csrf, connector.id):
                        if probe.method != "HEAD" and probe.route != "/oauth/sign-out":
                            areas[probe.path.split("/")[1]].append(probe)
                for _ in range(ROUND // 6):
                    batch = [chance.choice(chance.choice(list(areas.values()))) for _ in range(6)]
                    await asyncio.gather(*(attempt(http, probe) for probe in batch))
    print(dict(statuses))
    assert not failures, "\n".join(f"{route}: {example}" for route, example in failures.items())
    assert "Traceback" not in server.log, server.log[server.log.find("Traceback") :][:6000]
    assert min(statuses[200], statuses[400]) > REQUESTS / 20
