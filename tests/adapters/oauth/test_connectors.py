"""The MCP SDK's OAuth client against a real server, given nothing but the URL."""

import asyncio
import re
import ssl

import httpx2
import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth

from tests.support.certificates import self_signed
from tests.support.homes import Server, python_card, write_home
from tests.support.issuer import Issuer
from tests.support.oauth import REDIRECT, Connector, fields, mint, sign_in, web

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def publisher(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    with Issuer(context) as running:
        running.id = f"{running.url}/client.json"
        running.document = {"client_id": running.id, "client_name": "Published", "redirect_uris": [REDIRECT]}
        running.answers["/client.json"] = running.document
        yield running


@pytest.fixture(scope="module")
def server(tmp_path_factory, certificate):
    settings = {"webhooks": {"allow_private": ["127.0.0.1"]}}
    home = write_home(tmp_path_factory.mktemp("home"), {"echo": python_card("echo")}, settings=settings)
    with Server(home, env={"SSL_CERT_FILE": str(certificate)}) as running:
        running.alice = mint(home, "alice")
        yield running


async def call_with_oauth(server, mode="auto", **options):
    """Returns the consent page that the person saw."""
    browsing = []

    async def browse(url):
        async with httpx2.AsyncClient(base_url=server.url, follow_redirects=True, timeout=60) as browser:
            page = await browser.get(url)
            consent = await browser.post("/oauth/sign-in", data={**fields(page), "token": server.alice})
            await browser.post("/oauth/authorize", data={**fields(consent), "decision": "allow"})
            return consent.text

    async def open_url(url):
        browsing.append(asyncio.create_task(browse(url)))

    auth = BrowserAuth("Test Desk", open_url=open_url, **options)
    async with asyncio.timeout(90), Client(f"{server.url}/mcp", auth=auth, mode=mode) as client:
        assert (await client.call_tool("echo", {"message": "Hi"})).structured_content["text"] == "Hi"
    [consent] = await asyncio.gather(*browsing)
    assert not re.search("isth_(access|refresh|code|cookie)_", server.log) and server.alice not in server.log
    return consent


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_from_a_bare_401_to_a_tool_call_by_registering(server, mode):
    assert "<bdi>Test Desk</bdi>" in await call_with_oauth(server, mode)


async def test_from_a_bare_401_to_a_tool_call_with_a_metadata_document(server, publisher):
    publisher.document["redirect_uris"] = ["http://127.0.0.1/cimd/callback"]
    assert "<bdi>Published</bdi>" in await call_with_oauth(server, client_metadata_url=publisher.id)


async def test_a_document_may_list_more_than_the_gateway_can_use(server, publisher):
    publisher.document |= {
        "client_name": None,
        "redirect_uris": ["editor://callback", REDIRECT],
        "token_endpoint_auth_method": "private_key_jwt",
        "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
    }
    async with httpx2.AsyncClient(base_url=server.url, timeout=60) as browser:
        await sign_in(browser, server.alice)
        connector = Connector(browser, publisher.id)
        assert await connector.status(await connector.connect()) == 200


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"client_id": "https://app.example.com/client.json"}, "not its own URL"),
        ({"redirect_uris": ["https://other.example.com/"]}, "not one that the client registered"),
        ({"token_endpoint_auth_method": "client_secret_basic"}, "token_endpoint_auth_method"),
        ({"client_name": "x" * 20_000}, "more than 16,384 bytes"),
    ],
)
async def test_a_document_is_fetched_only_after_sign_in_and_must_fit(server, publisher, change, cause):
    publisher.document |= change
    async with httpx2.AsyncClient(base_url=server.url, timeout=60) as browser:
        connector = Connector(browser, publisher.id)
        assert (await connector.ask()).status_code == 303 and publisher.requests == []
        await sign_in(browser, server.alice)
        response = await connector.ask()
    assert response.status_code == 400 and cause in response.text


async def test_a_document_on_a_private_address_is_not_fetched(tmp_path, publisher):
    async with web(tmp_path) as site:
        await sign_in(site.http, await site.token())
        assert "not a public address" in (await Connector(site.http, publisher.id).ask()).text
    assert publisher.requests == []
