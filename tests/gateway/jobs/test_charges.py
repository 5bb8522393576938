"""A call is charged what it could have cost, and no more."""

import json

import pytest

from isthmus.gateway.money import from_usd
from isthmus.gateway.policy.spend import totals
from tests.support.core import ADMIN, ALICE, core, outcome, until
from tests.support.homes import claude_card, isthmus
from tests.support.model_server import BadGateway, Cut, Fail, Hang, Say, words

pytestmark = pytest.mark.anyio

LONG = words(20_000)
OPUS = "claude-opus-5-6"
OUTPUT_ALLOWANCE = 4096 * 20_000
"""A card's usual `max_tokens`, at that model's price."""


async def test_a_cut_stream_is_charged_its_reported_input_and_its_output_allowance(tmp_path, store, model):
    model.script(Cut(""), Say("Done."))
    async with core(tmp_path, {"bot": claude_card(model, model=OPUS)}) as gateway:
        view = await gateway.run("bot", LONG)
        total = totals(await gateway.gateway.oversight.spend(ADMIN), [])[()]
    assert len(LONG) > 75_000
    assert (outcome(view), view.text) == (("completed", "done"), "Done.")
    cut = model.requests[0]
    assert view.task.usage.presumed == cut.billed - cut.usage.output * 20_000 + OUTPUT_ALLOWANCE
    assert view.task.usage.cost == view.task.usage.presumed + model.requests[1].billed
    assert (total.cost, total.presumed) == (view.task.usage.cost, view.task.usage.presumed)


async def test_twelve_runs_canceled_in_mid_call_leave_most_of_a_budget(tmp_path, store, model):
    policies = {"money": {"budgets": [{"per": "all", "period": "day", "max_cost_usd": 5}]}}
    model.script(*[Hang("Well then")] * 12)
    async with core(tmp_path, {"bot": claude_card(model, model=OPUS)}, policies) as gateway:
        for _ in range(12):
            view = await gateway.start("bot", LONG)
            with gateway.tasks.watch(view) as watch:
                while not view.text:
                    await watch.next(30)
            await gateway.tasks.cancel(ALICE, view.task.id)
        await until(lambda: not model.active)
        [use] = await gateway.gateway.oversight.budgets(ADMIN)
        assert use.balance.reserved == 0
        assert model.bill < use.balance.spent <= model.bill + 12 * OUTPUT_ALLOWANCE < from_usd(1.5)
        assert outcome(await gateway.run("bot", LONG)) == ("completed", "done")


@pytest.mark.parametrize("kind", ["claude", "model"])
@pytest.mark.parametrize("status", [500, 502, 503, 504, 520])
async def test_a_proxys_error_may_have_come_after_the_work(tmp_path, model, kind, status):
    model.script(BadGateway(Say(words(2000)), status=status))
    openai = {"model": "gpt-4.1", "base_url": model.openai_url} if kind == "model" else {}
    async with core(tmp_path, {"bot": claude_card(model, kind=kind, **openai)}) as gateway:
        usage = (await gateway.run("bot")).task.usage
    assert len(model.requests) == 2
    assert model.requests[0].billed <= usage.presumed == usage.cost - model.requests[1].billed


@pytest.mark.parametrize("kind", ["claude", "model"])
@pytest.mark.parametrize("status", [429, 500, 529])
async def test_the_providers_own_refusal_is_free_and_its_request_id_is_kept(tmp_path, model, caplog, kind, status):
    model.script(Fail(status, retry_after=0.01), Cut())
    openai = {"model": "gpt-4.1", "base_url": model.openai_url} if kind == "model" else {}
    caplog.set_level("INFO")
    async with core(tmp_path, {"bot": claude_card(model, kind=kind, **openai)}) as gateway:
        await gateway.run("bot")
    records = [json.loads(line)["record"] for line in isthmus(tmp_path, "audit", "export").stdout.splitlines()]
    refused, cut, served = (request.id for request in model.requests)
    seen = [(each["kind"], each["detail"]["request_id"]) for each in records if "request_id" in each["detail"]]
    assert seen == [("call_failed", refused), ("call_failed", cut), ("charged", cut), ("charged", served)]
    assert refused in caplog.text and cut in caplog.text
