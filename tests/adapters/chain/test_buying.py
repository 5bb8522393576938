"""Paying an A2A agent that is sold through the x402 package's own server."""

import base64
import json
import logging
import time

import pytest
from starlette.responses import JSONResponse

from tests.support.chain.anvil import NETWORK, chain  # noqa: F401
from tests.support.chain.market import DOMAIN, PRICE, market, wallet  # noqa: F401
from tests.support.core import ADMIN, core, outcome
from tests.support.homes import python_card
from tests.support.outside import slow_install
from tests.support.remotes import Remote

# ruff: noqa: F811
pytestmark = [pytest.mark.anyio, slow_install]

CENTS_5 = 50_000_000


@pytest.fixture(scope="module")
def official(market):
    with market.selling(Remote("1.0", streaming=False)) as remote:
        yield remote


@pytest.fixture
def seller(official):
    official.reset()
    return official


def demand(market, *changes):
    offer = {"scheme": "exact", "network": NETWORK, "amount": str(PRICE), "asset": market.token.address}
    offer |= {"payTo": market.payee, "maxTimeoutSeconds": 60, "extra": DOMAIN}
    stated = {"x402Version": 2, "accepts": [offer | change for change in changes or [{}]]}
    return JSONResponse({}, 402, {"PAYMENT-REQUIRED": base64.b64encode(json.dumps(stated).encode()).decode()})


def payments(seller):
    sent = (seen.headers.get("payment-signature") for seen in seller.seen)
    return [json.loads(base64.b64decode(header)) for header in sent if header]


def reason(view):
    return view.task.status.message.text


async def test_a_payment_is_on_the_chain_in_the_ledger_and_in_the_trail(
    tmp_path, store, market, wallet, seller, caplog
):
    caplog.set_level(logging.DEBUG, "isthmus")
    async with core(tmp_path, {"far": seller.card(pay=market.pay())}) as buyer:
        view = await buyer.run("far", "Hello")
        [charge] = await buyer.gateway.oversight.charges(ADMIN, view.task.id)
        stored = await buyer.gateway.services.store.steps(view.task.id)
        trail = await buyer.parts.database.rows("SELECT * FROM audit")
    assert (view.text, wallet.spent) == ("Hello", PRICE)
    assert (view.task.usage.cost, view.task.usage.presumed, charge.amount) == (CENTS_5, 0, CENTS_5)
    receipt = market.chain.web3.eth.get_transaction_receipt(charge.transaction)
    assert (receipt["status"], receipt["to"]) == (1, market.token.address)
    assert charge.transaction in str(trail) and market.payee in str(trail)
    assert wallet.key[2:] not in f"{stored}{trail}{caplog.text}{seller.seen}"


async def test_without_pay_the_task_names_the_price_and_the_key(tmp_path, market, wallet, seller):
    async with core(tmp_path, {"far": seller.card()}) as buyer:
        view = await buyer.run("far")
    assert outcome(view) == ("rejected", "denied") and not payments(seller)
    assert f"50,000 units of the token {market.token.address} on {NETWORK}" in reason(view)
    assert 'set "pay: {max_usd, network, wallet_key_env}" in cards/far.yaml' in reason(view)


@pytest.mark.parametrize(
    ("pay", "policy", "own_cap", "why", "words"),
    [
        ({"max_usd": "0.049999"}, {}, None, "cost_cap", '"pay.max_usd" in cards/far.yaml'),
        ({}, {"run": {"max_cost_usd": 0.04}}, None, "cost_cap", "paying $0.05 to 0x"),
        ({}, {}, 0.04, "cost_cap", "the caller's max_cost_usd"),
        ({}, {"budgets": [{"per": "caller", "period": "day", "max_cost_usd": 0.04}]}, None, "budget", "$0.04"),
        ({"asset": None}, {}, None, "error", f'No USDC is known on {NETWORK}. Name the token as "asset"'),
        ({"asset": None, "network": "eip155:8453"}, {}, None, "denied", "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913"),
        ({"wallet_key_env": "TEST_NO_WALLET"}, {}, None, "error", "Set TEST_NO_WALLET"),
    ],
)
async def test_what_may_not_be_paid_signs_nothing(tmp_path, market, wallet, seller, pay, policy, own_cap, why, words):
    terms = {key: value for key, value in market.pay(**pay).items() if value}
    async with core(tmp_path, {"far": seller.card(pay=terms)}, {"rules": policy} if policy else ()) as buyer:
        view = await buyer.run("far", max_cost_usd=own_cap)
    assert outcome(view) == ("rejected", why) and words in reason(view)
    assert (payments(seller), wallet.spent, view.task.usage.cost) == ([], 0, 0)


async def test_only_the_cards_own_terms_are_paid_whatever_the_seller_claims(tmp_path, market, wallet, seller):
    refused = [
        {"network": "eip155:1"},
        {"asset": market.payee},
        {"scheme": "upto"},
        {"extra": {**DOMAIN, "assetTransferMethod": "permit2"}},
        {"amount": "5000000", "extra": {**DOMAIN, "decimals": 18}},
        *({"amount": amount} for amount in ("-1", "0.05", "1e3", "５", "9" * 5000, 50_000, "1\n")),
        {"payTo": "somebody"},
    ]
    async with core(tmp_path, {"far": seller.card(pay=market.pay())}) as buyer:
        for change in refused:
            seller.instead["send"].append(demand(market, change))
            assert outcome(await buyer.run("far"))[0] == "rejected", change
        seller.instead["send"].append(JSONResponse({"x402Version": 1, "accepts": []}, 402))
        assert "not by x402 version 2" in reason(await buyer.run("far"))
    assert (payments(seller), wallet.spent) == ([], 0)


async def test_a_second_demand_is_not_paid_and_the_first_counts_as_presumed(tmp_path, market, wallet, seller):
    greedy = {"maxTimeoutSeconds": 10**9}
    seller.instead["send"] += [demand(market, {"amount": "90000"}, greedy), demand(market)]
    async with core(tmp_path, {"far": seller.card(pay=market.pay())}) as buyer:
        view = await buyer.run("far")
    [payment] = payments(seller)
    signed = payment["payload"]["authorization"]
    assert signed["value"] == str(PRICE) and int(signed["validBefore"]) <= time.time() + 600
    assert outcome(view) == ("failed", "error") and "asks for another" in reason(view)
    assert view.task.usage.cost == view.task.usage.presumed == CENTS_5


async def test_a_retry_sends_the_same_payment(tmp_path, market, wallet, seller):
    seller.instead["send"] += [seller.app, JSONResponse({}, 503, {"Retry-After": "0"})]
    async with core(tmp_path, {"far": seller.card(pay=market.pay())}) as buyer:
        view = await buyer.run("far")
    first, second = payments(seller)
    assert first == second and (outcome(view)[0], wallet.spent, view.task.usage.cost) == ("completed", PRICE, CENTS_5)


@pytest.mark.parametrize(("most", "spent"), [("0.10", 2 * PRICE), ("0.09", PRICE)])
async def test_max_usd_covers_all_the_messages_of_a_task(tmp_path, market, wallet, seller, most, spent):
    async with core(tmp_path, {"far": seller.card(pay=market.pay(max_usd=most))}) as buyer:
        view = await buyer.reply(await buyer.run("far", "do:ask"), "Ann")
    assert (wallet.spent, view.task.usage.cost) == (spent, spent * 1000)
    assert outcome(view)[0] == ("completed" if spent > PRICE else "failed")


async def test_children_share_the_runs_cap(tmp_path, market, wallet, seller):
    cards = {"far": seller.card(pay=market.pay()), "boss": python_card("delegator", tools="far", options={"to": "far"})}
    async with core(tmp_path, cards) as buyer:
        stopped, paid = await buyer.run("boss", max_cost_usd=0.04), await buyer.run("boss", max_cost_usd=0.05)
    assert (stopped.task.usage.cost, paid.task.usage.cost, wallet.spent) == (0, CENTS_5, PRICE)


async def test_an_approval_is_for_one_amount_and_payee(tmp_path, market, wallet, seller):
    other = market.chain.account().address
    seller.instead["send"].append(demand(market, {"payTo": other}))
    async with core(tmp_path, {"far": seller.card(pay=market.pay(approve_above_usd=0))}) as buyer:
        view = await buyer.run("far")
        assert f"paying $0.05 to {other}" in view.task.status.waiting.approval.reason
        view = await buyer.decide(view)
        assert f"paying $0.05 to {market.payee}" in view.task.status.waiting.approval.reason and not payments(seller)
        assert outcome(await buyer.decide(view))[0] == "completed"
        assert outcome(await buyer.decide(await buyer.run("far"), approved=False)) == ("rejected", "denied")
    assert wallet.spent == PRICE


async def test_a_refusal_stands_though_the_seller_would_now_ask_less(tmp_path, market, wallet, seller):
    seller.instead["send"].append(demand(market, {"amount": "90000"}))
    async with core(tmp_path, {"far": seller.card(pay=market.pay(approve_above_usd="0.05"))}) as buyer:
        view = await buyer.decide(await buyer.run("far"), approved=False)
    assert outcome(view) == ("rejected", "denied") and "was not approved" in reason(view)
    assert (payments(seller), wallet.spent) == ([], 0)


async def test_a_limit_that_asks_shows_the_payment(tmp_path, market, wallet, seller):
    policy = {"run": {"max_cost_usd": 0.01, "on_limit": "ask"}}
    async with core(tmp_path, {"far": seller.card(pay=market.pay())}, {"rules": policy}) as buyer:
        view = await buyer.run("far")
        assert f"paying $0.05 to {market.payee}" in view.task.status.waiting.approval.reason and not payments(seller)
        assert (outcome(await buyer.decide(view))[0], wallet.spent) == ("completed", PRICE)


async def test_the_key_is_never_quoted(tmp_path, market, wallet, seller, monkeypatch):
    async with core(tmp_path, {"far": seller.card(pay=market.pay()), "echo": python_card("echo")}) as buyer:
        for spelling in (wallet.key, wallet.key[2:], wallet.key.upper()):
            assert wallet.key[2:] not in (await buyer.run("echo", f"It is {spelling}.")).text.lower()
        monkeypatch.setenv("TEST_WALLET", wallet.key[:-1])
        view = await buyer.run("far")
    assert "64 hexadecimal digits" in reason(view) and wallet.key[2:20] not in reason(view)
