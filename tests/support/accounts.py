"""Following a connect link as a person would, without a browser."""

import re

import httpx2

from tests.support.oauth import fields


def link_in(text):
    return re.search(r"http://\S+/oauth/connect\?\S+", text)[0]


async def browser(site, token):
    """One that is signed in at an application in this process."""
    http = httpx2.AsyncClient(transport=httpx2.ASGITransport(site.app), base_url=site.http.base_url)
    await http.post("/oauth/sign-in", data={**fields(await http.get("/oauth/sign-in")), "token": token})
    return http


async def leave(http, link):
    """The response to pressing Connect."""
    page = await http.get(link)
    assert page.status_code == 200, page.text
    return await http.post("/oauth/connect", data=fields(page))


async def connect(http, link, remote, user):
    left = await leave(http, link)
    assert left.is_redirect, left.text
    page = await http.get(remote.log_in(left.headers["location"], user))
    assert "is connected" in page.text, page.text


def connect_at(server, caller, link, remote, user):
    """The same at a running server. `local` needs no sign-in."""
    with httpx2.Client(trust_env=False, timeout=60) as http:
        if caller != "local":
            form = fields(http.get(f"{server.url}/oauth/sign-in"))
            http.post(f"{server.url}/oauth/sign-in", data={**form, "token": server.token(caller)})
        left = http.get(link)
        if caller != "local":
            left = http.post(f"{server.url}/oauth/connect", data=fields(left))
        page = http.get(remote.log_in(left.headers["location"], user))
        assert "is connected" in page.text, page.text
