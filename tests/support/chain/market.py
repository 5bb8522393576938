"""A token on the local chain, a facilitator for it, and a buyer and a seller, all three from the x402 package."""

import asyncio
import threading
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from x402 import x402ClientSync, x402FacilitatorSync, x402ResourceServer
from x402.http import FacilitatorConfig, HTTPFacilitatorClient, x402HTTPResourceServer
from x402.http.types import HTTPRequestContext, PaymentOption, RouteConfig
from x402.http.utils import decode_payment_required_header, encode_payment_signature_header
from x402.mechanisms.evm.exact import ExactEvmClientScheme, ExactEvmFacilitatorScheme, ExactEvmServerScheme
from x402.mechanisms.evm.signers import FacilitatorWeb3Signer
from x402.schemas import AssetAmount, SettleRequest

from tests.support.chain.anvil import NETWORK
from tests.support.remotes import Remote

FUNDS = 10_000_000
PRICE = 50_000
"""Five cents, in the token's units."""
DOMAIN = {"name": "Test Dollar", "version": "1"}


class Gate:
    """Stops the requests that reach it until it is opened. They then get `answer`, if there is one."""

    def __init__(self, answer=None):
        self.reached, self.opened, self.answer = threading.Event(), threading.Event(), answer

    async def __call__(self):
        self.reached.set()
        while not self.opened.is_set():
            await asyncio.sleep(0.02)
        return self.answer


class Wallet:
    def __init__(self, market, funds):
        self._market, self.account = market, market.chain.account()
        self.address, self.key, self._funds = self.account.address, self.account.key.to_0x_hex(), funds
        market.chain.mined(market.token.functions.mint(self.address, funds).transact())

    @property
    def spent(self):
        """By the chain's own balance."""
        return self._funds - self._market.token.functions.balanceOf(self.address).call()

    def answer(self, response):
        """The header with which the package's client answers a 402."""
        assert response.status_code == 402, response.text
        demand = decode_payment_required_header(response.headers["payment-required"])
        return {"PAYMENT-SIGNATURE": encode_payment_signature_header(self.client().create_payment_payload(demand))}

    def client(self):
        client = x402ClientSync().register(NETWORK, ExactEvmClientScheme(self.account))
        client.set_spend_controls({"allowed_assets": [{"network": NETWORK, "asset": self._market.token.address}]})
        return client


class Market:
    def __init__(self, chain):
        self.chain, self.token = chain, chain.deploy(Path(__file__).with_name("Dollar.sol"))
        self.payee = chain.account().address
        self.asset = {"address": self.token.address, **DOMAIN, "decimals": 6}
        self.hooks = {}
        """What is awaited at `verify`, `verified`, `settle` or `settled`, by payer. It may give the response."""
        signer = FacilitatorWeb3Signer(chain.account().key.to_0x_hex(), chain.url)
        self._official = x402FacilitatorSync().register([NETWORK], ExactEvmFacilitatorScheme(signer))
        routes = [Route("/supported", self._supported), Route("/{action}", self._act, methods=["POST"])]
        self.facilitator = Remote(app=Starlette(routes=routes))

    def wallet(self, funds=FUNDS):
        return Wallet(self, funds)

    def pay(self, **keys):
        return {"max_usd": "0.10", "network": NETWORK, "wallet_key_env": "TEST_WALLET", "asset": self.asset, **keys}

    def sell(self, **keys):
        terms = {"price_usd": "0.05", "network": NETWORK, "pay_to": self.payee, "asset": self.asset}
        return {**terms, "facilitator_url": self.facilitator.url, **keys}

    def at(self, wallet, moment, *hooks):
        self.hooks[wallet.address, moment] = list(hooks)
        return hooks[0]

    async def _supported(self, request):
        return _shown(self._official.get_supported())

    async def _act(self, request):
        action, asked = request.path_params["action"], SettleRequest.model_validate(await request.json())
        payer = asked.payment_payload.payload["authorization"]["from"]
        if instead := await self._hook(payer, action):
            return instead
        result = await asyncio.to_thread(
            getattr(self._official, action), asked.payment_payload, asked.payment_requirements
        )
        return await self._hook(payer, {"verify": "verified", "settle": "settled"}[action]) or _shown(result)

    async def _hook(self, payer, moment):
        hooks = self.hooks.get((payer, moment))
        return await hooks.pop(0)() if hooks else None

    @contextmanager
    def selling(self, remote, path="/agent", sold=lambda body: b"SendMessage" in body):
        """Puts the package's own server in front of a `Remote`, for the requests that are `sold`."""
        http = httpx.AsyncClient(trust_env=False, timeout=60, limits=httpx.Limits(max_keepalive_connections=0))
        server = x402ResourceServer(HTTPFacilitatorClient(FacilitatorConfig(self.facilitator.url, http_client=http)))
        server.register(NETWORK, ExactEvmServerScheme())
        price = AssetAmount(amount=str(PRICE), asset=self.token.address, extra=DOMAIN)
        option = PaymentOption(scheme="exact", pay_to=self.payee, price=price, network=NETWORK)
        official = x402HTTPResourceServer(server, {f"POST {path}": RouteConfig(accepts=option)})
        official.initialize()
        remote.app = _Paywall(official, remote.app, sold)
        with remote:
            yield remote


class _Paywall:
    """Joins the package's server to ASGI, as its FastAPI middleware does: verify, work, settle, answer."""

    def __init__(self, official, app, sold):
        self._official, self._app, self._sold = official, app, sold

    async def __call__(self, scope, receive, send):
        request, sent = Request(scope, receive), []
        body = await request.body()
        unread = [{"type": "http.request", "body": body}]

        async def again():
            return unread.pop() if unread else await receive()

        async def keep(message):
            sent.append(message)

        if not self._sold(body):
            return await self._app(scope, again, send)
        payment = request.headers.get("payment-signature")
        context = HTTPRequestContext(_Adapter(request), request.url.path, request.method, payment)
        checked = await self._official.process_http_request(context)
        if checked.type != "payment-verified":
            return await JSONResponse({}, checked.response.status, checked.response.headers)(scope, again, send)
        await self._app(scope, again, keep)
        settled = await self._official.process_settlement(
            checked.payment_payload, checked.payment_requirements, context
        )
        assert settled.success, settled
        headers = {name.decode(): value.decode() for name, value in sent[0]["headers"]} | settled.headers
        content = b"".join(message.get("body", b"") for message in sent)
        return await Response(content, sent[0]["status"], headers)(scope, again, send)


class _Adapter:
    def __init__(self, request):
        self.get_header = request.headers.get
        self.get_url = lambda: str(request.url)
        self.get_accept_header = self.get_user_agent = lambda: ""


def _shown(model):
    return JSONResponse(model.model_dump(by_alias=True, exclude_none=True))


@pytest.fixture(scope="module")
def market(chain):
    market = Market(chain)
    with market.facilitator:
        yield market


@pytest.fixture
def wallet(market, monkeypatch):
    """A new wallet with ten dollars. This process has its key."""
    wallet = market.wallet()
    monkeypatch.setenv("TEST_WALLET", wallet.key)
    return wallet
