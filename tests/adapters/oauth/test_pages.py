"""The pages in Chromium, which enforces their CSP and cookie rules as no HTTP client does."""

from urllib.parse import urlencode

import httpx2

from tests.support.browser import chromium, signed_in
from tests.support.homes import Server, python_card, write_home
from tests.support.issuer import Issuer
from tests.support.oauth import CHALLENGE

NAME = '<img src=x onerror="alert(1)"> Desk'


def test_a_person_signs_in_and_allows_a_client(tmp_path):
    complaints, home = [], write_home(tmp_path, {"echo": python_card("echo")})
    with chromium() as browser, Issuer() as client, Server(home) as server:
        metadata = {"client_name": NAME, "redirect_uris": [f"{client.url}/back"]}
        asked = {
            "client_id": httpx2.post(f"{server.url}/oauth/register", json=metadata, timeout=60).json()["client_id"]
        }
        asked |= {"response_type": "code", "code_challenge": CHALLENGE, "code_challenge_method": "S256"}
        page = signed_in(browser, f"{server.url}/oauth/authorize?{urlencode(asked)}", server.token(), complaints)
        assert page.get_by_role("heading").inner_text() == f"Allow {NAME} to act as you?"
        assert page.evaluate("document.cookie") == "" and not complaints
        with page.expect_request(f"{client.url}/back?code=*"):
            page.get_by_role("button", name="Allow").click()
