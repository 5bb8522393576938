"""`run.charge` and `run.models`."""

from decimal import Decimal

import httpx2
import pytest

from isthmus.gateway.money import from_usd
from isthmus.gateway.tasks.parts import Data
from tests.support import spending_agents
from tests.support.core import core, outcome
from tests.support.homes import python_card
from tests.support.metered import cap, provider_variables
from tests.support.model_server import Say, words

pytestmark = pytest.mark.anyio

CARDS = {name: python_card(name, spending_agents.__file__) for name in ("buyer", "with_both_sdks", "stepwise")}


@pytest.fixture(autouse=True)
def providers(model, monkeypatch):
    for name, value in provider_variables(model).items():
        monkeypatch.setenv(name, value)


async def test_a_charge_is_made_once_and_not_past_the_cap(tmp_path):
    async with core(tmp_path, CARDS) as gateway:
        asked = await gateway.run("buyer", Data({"amounts": [0.1, 0.2, 0.3], "ask": True}))
        view = await gateway.reply(asked, "Yes")
    assert (outcome(view), view.task.usage.cost) == (("failed", "cost_cap"), from_usd(0.3))
    assert 'Stopped before paying for "a search": it could cost up to $0.30' in view.note
    assert "Bought 2" not in str(view.parts)


async def test_a_charge_past_the_cap_can_wait_for_an_approver(tmp_path):
    async with core(tmp_path, CARDS, cap(0.5, on_limit="ask")) as gateway:
        view = await gateway.decide(await gateway.run("buyer", Data({"amounts": [0.4, 0.4, 1e-12]})))
    assert (outcome(view), view.task.usage.cost) == (("completed", "done"), from_usd(0.8) + 1)


@pytest.mark.parametrize("amount", [-0.01, "0.10", True, None, 10**12])
async def test_an_amount_that_is_not_money_fails_the_task(tmp_path, amount):
    async with core(tmp_path, CARDS) as gateway:
        view = await gateway.run("buyer", Data({"amounts": [amount]}))
    assert (outcome(view), view.task.usage.cost) == (("failed", "error"), 0)
    assert "run.charge takes a number of dollars" in view.note


async def test_one_address_serves_both_sdks_and_the_key_ends_with_the_task(tmp_path, model):
    async with core(tmp_path, CARDS) as gateway, httpx2.AsyncClient(trust_env=False) as http:
        view = await gateway.run("with_both_sdks")
        key = "".join(view.data["key"])
        late = await http.post(f"{view.data['url']}/v1/messages", headers={"x-api-key": key}, json={})
    assert (view.data["said"], view.task.usage.cost) == (["OK", "OK"], model.bill)
    assert (key != model.key, late.status_code) == (True, 401)


async def test_a_function_that_shrugs_off_the_refusal_still_ends_at_the_cap(tmp_path, model):
    model.respond = lambda request: Say(words(500))
    async with core(tmp_path, CARDS, cap(0.03)) as gateway:
        view = await gateway.run("stepwise", "20")
    assert (outcome(view), view.text) == (("failed", "cost_cap"), "")
    assert view.task.usage.cost == model.bill <= from_usd(0.03)


async def test_a_call_inside_a_step_can_wait_for_an_approver(tmp_path, model):
    model.respond = lambda request: Say(words(500))
    async with core(tmp_path, CARDS, cap(0.03, on_limit="ask")) as gateway:
        view = await gateway.decide(await gateway.run("stepwise", "10"), grant=Decimal(1))
    assert (view.text, len(model.requests), view.task.usage.cost) == ("10 calls", 10, model.bill)
