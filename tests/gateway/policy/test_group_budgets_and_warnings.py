import asyncio

import msgspec
import pytest

from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.money import from_usd
from isthmus.gateway.policy.ledger import Account
from isthmus.gateway.policy.resolution import Selector
from tests.support.core import ADMIN, ALICE, core, until
from tests.support.homes import claude_card, python_card
from tests.support.model_server import Hang

pytestmark = pytest.mark.anyio

CARDS = {"paid": python_card("echo", price_per_call_usd=0.1)}


def budget(dollars, per="all", match=None, **keys):
    return {"match": match or {}, "budgets": [{"per": per, "period": "month", "max_cost_usd": dollars, **keys}]}


async def warnings(gateway):
    records = [msgspec.json.decode(body) for (body,) in await gateway.parts.database.rows("SELECT body FROM audit")]
    return [record["detail"] for record in records if record["kind"] == "budget_warning"]


async def test_each_group_that_the_policy_names_has_a_budget_and_a_member_of_two_draws_on_both(tmp_path, store):
    money = budget(0.2, "group", {"groups": ["team-*"]})
    async with core(tmp_path, CARDS, {"money": money}) as gateway:
        groups = ["team-a staff", "team-a team-b staff", "team-a", "team-b staff", "team-b team-c", "team-c", "staff"]
        views = [
            await gateway.run("paid", caller=Caller(f"c{n}", tuple(each.split()))) for n, each in enumerate(groups)
        ]
        uses = await gateway.gateway.oversight.budgets(ADMIN)
    assert " ".join(view.task.status.stop_reason for view in views) == "done done budget done budget done done"
    assert "a month for team-a (policies/money.yaml:" in views[2].note
    spent = {use.account.whose: use.balance.spent for use in uses}
    assert spent == {"team-a": from_usd(0.2), "team-b": from_usd(0.2), "team-c": from_usd(0.1)}


@pytest.mark.parametrize(
    ("subject", "selector", "label"),
    [
        ("all", Selector(), "everyone"),
        ("all", Selector(groups=("interns", "temps")), "members of interns or temps"),
        ("all", Selector(agents=("bank",), callers=("ci-*",)), "ci-*, calling bank"),
        ("all", Selector(callers=("ivy",), groups=("interns",)), "ivy, as members of interns"),
        ("agent:bank", Selector(groups=("interns",)), "bank, called by members of interns"),
        ("caller:ivy", Selector(groups=("interns",)), "ivy"),
    ],
)
def test_a_label_says_whom_a_budget_covers(subject, selector, label):
    assert Account(selector, subject, 0, 1).whose == label


async def test_one_warning_a_period_whatever_the_replicas_restarts_and_edits(tmp_path, store):
    policies = {"money": budget(2, warn_at=0.25)}
    async with core(tmp_path, CARDS, policies) as one, core(tmp_path) as other:
        for _ in range(4):
            await one.run("paid")
        assert await warnings(one) == []
        await asyncio.gather(*(each.run("paid") for each in (one, other) * 4))
    async with core(tmp_path, policies={"money": {"run": {"max_turns": 9}, **policies["money"]}}) as gateway:
        await gateway.run("paid")
        [warning] = await warnings(gateway)
        assert warning.pop("source").startswith("policies/money.yaml:")
        assert warning == {"whose": "everyone", "period": "month", "spent": from_usd(0.5), "limit": from_usd(2)}
        gateway.edit(money=budget(5, warn_at=0.3))
        for expected in (1, 2, 2):
            await gateway.run("paid")
            assert len(await warnings(gateway)) == expected


async def test_a_budget_that_has_gone_does_not_warn(tmp_path):
    async with core(tmp_path, CARDS, {"money": budget(0.4, warn_at=0.5)}) as gateway:
        await gateway.run("paid")
        gateway.edit(money={"budgets": []})
        await gateway.run("paid")
        assert await warnings(gateway) == []


async def test_the_charge_for_a_canceled_call_warns_too(tmp_path, store, model):
    model.script(Hang("So"))
    async with core(tmp_path, {"bot": claude_card(model)}, {"money": budget(1, "caller", warn_at=0.001)}) as gateway:
        view = await gateway.start("bot")
        await until(lambda: model.requests)
        await gateway.tasks.cancel(ALICE, view.task.id)
        assert [each["whose"] for each in await warnings(gateway)] == ["alice"]
