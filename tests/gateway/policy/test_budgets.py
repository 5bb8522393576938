"""Budgets and rates, which runs share."""

import asyncio
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isthmus.adapters.claude.messages import Claude
from isthmus.gateway.errors import RateLimited
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.kinds.model import attempts
from isthmus.gateway.money import from_usd
from isthmus.gateway.policy.ledger import Balance, Payer, accounts_of, allot, period_around
from isthmus.gateway.policy.resolution import BUILT_IN, Budget, Selector
from tests.support.core import ADMIN, ALICE, core, outcome, until
from tests.support.homes import claude_card, python_card, write_home
from tests.support.model_server import Cut, Fail, Hang, Overload, Say, Use, words

pytestmark = pytest.mark.anyio

BOB = Caller("bob")


def budget(dollars, per="all", **match):
    return {
        **({"match": match} if match else {}),
        "budgets": [{"per": per, "period": "month", "max_cost_usd": dollars}],
    }


PAID = {name: python_card("echo", price_per_call_usd=0.1) for name in ("paid", "other")}
PAID |= {"via": python_card("delegator", tools=["paid"], options={"to": "paid"})}


@pytest.mark.parametrize(
    ("policy", "calls", "expected"),
    [
        (budget(0.2), "alice:paid bob:other alice:other", "done done budget"),
        (budget(0.1, "caller"), "alice:paid bob:paid alice:other", "done done budget"),
        (budget(0.1, "agent"), "alice:paid bob:other bob:paid alice:via", "done done budget budget"),
        (budget(0.1, agents=["via"]), "alice:via alice:paid bob:via", "done done budget"),
        (budget(0.1, callers=["bob"]), "alice:paid alice:paid bob:paid bob:paid", "done done done budget"),
    ],
)
async def test_whom_a_budget_counts(tmp_path, store, policy, calls, expected):
    async with core(tmp_path, PAID, {"money": policy}) as gateway:
        views = [await gateway.run(call.split(":")[1], caller=Caller(call.split(":")[0])) for call in calls.split()]
    assert [view.task.status.stop_reason for view in views] == expected.split()
    assert "(policies/money.yaml:" in views[-1].note


def test_the_tools_of_a_card_share_its_budget():
    each = Budget("money", Selector(agents=("shop.b*",)), "agent", "day", 1, BUILT_IN)
    buy, bid, look = (Payer("alice", (), ("bot", f"shop.{tool}")) for tool in ("buy", "bid", "look"))
    [account] = accounts_of(each, buy, 0)
    assert (account.subject, accounts_of(each, bid, 0), accounts_of(each, look, 0)) == ("agent:shop", [account], [])


async def test_a_budget_added_or_edited_in_mid_period_counts_what_was_spent(tmp_path, store):
    async with core(tmp_path, PAID) as gateway:
        home = gateway.gateway.home

        async def edit(policy):
            before = home.catalog
            write_home(tmp_path, policies={"money": policy})
            await until(lambda: home.catalog is not before)

        await gateway.run("paid")
        await edit(budget(0.1))
        assert outcome(await gateway.run("paid")) == ("rejected", "budget")
        await edit(budget(0.2))
        assert [(await gateway.run("paid")).task.state for _ in range(2)] == ["completed", "rejected"]
        [use] = await gateway.gateway.oversight.budgets(ADMIN)
        assert (use.account.whose, use.balance) == ("everyone", Balance(from_usd(0.2), 0))


async def test_an_answer_that_the_budget_cuts_short_fails_and_keeps_its_text(tmp_path, model):
    model.script(Say(words(4000)))
    async with core(tmp_path, {"bot": claude_card(model)}, {"money": budget(0.035)}) as gateway:
        view = await gateway.run("bot")
    assert (outcome(view), bool(view.text)) == (("failed", "budget"), True)
    assert 2000 <= model.requests[0].max_tokens < 4000
    assert model.bill <= from_usd(0.035)


async def test_twenty_runs_that_need_half_the_budget_all_complete(tmp_path, store, model):
    model.respond = lambda request: Say(words(500), delay=0.01)
    async with core(tmp_path, {"bot": claude_card(model)}) as gateway:
        await gateway.run("bot", "Warm the cache")
        limit = (await gateway.run("bot", "Task 99")).task.usage.cost * 40
    async with core(tmp_path, policies={"money": budget(limit / 10**9, callers=["bob"])}) as gateway:
        views = await asyncio.gather(*(gateway.run("bot", f"Task {n:02}", caller=BOB) for n in range(20)))
    assert {outcome(view) for view in views} == {("completed", "done")}
    assert 0.45 < sum(view.task.usage.cost for view in views) / limit <= 0.51


async def test_two_hundred_runs_in_a_storm_overspend_by_nothing(tmp_path, store, model, monkeypatch):
    monkeypatch.setattr(attempts, "FIRST_DELAY", 0.01)
    monkeypatch.setattr("isthmus.wiring.models.Claude", lambda: Claude(silence_seconds=3))
    dice, seen = random.Random(5), Counter()

    def respond(request):
        seen[
            fate := dice.choices(["hang", "cut", "drop", "overload", "529", "greedy", "fine"], [2, 3, 3, 3, 9, 30, 50])[
                0
            ]
        ] += 1
        if fate == "fine" and "nested" in request.tool_names and not request.tool_results:
            seen["nested"] += 1
            return Use(("nested", {"message": "深入分析 🧐"}), ("nested", {"message": "再来 🚀"}), thinking="想一想")
        return {
            "hang": Hang("开始"),
            "cut": Cut(words(1500)),
            "drop": Cut(abruptly=True),
            "overload": Overload(),
            "529": Fail(529),
            "greedy": Say(words(2500)),
            "fine": Say("好的 👍"),
        }[fate]

    model.respond, model.us_only = respond, True
    cards = {
        "nested": claude_card(model, "Go deep.", max_tokens=2100),
        "bot": claude_card(model, "Use tools.", max_tokens=2400, tools=["nested"]),
        "merger": claude_card(model, "Merge.", max_tokens=2100),
        "panel": {"kind": "conversation", "description": "A panel.", "flow": "panel", "members": ["bot", "nested"]},
    }
    cards["panel"]["aggregator"] = "merger"
    policies = {"money": budget(3), "default": {"run": {"max_cost_usd": 0.12}}}
    inputs = ["第三季度的收入增长了多少？" * 150, "🎉👩‍👩‍👧‍👦🇯🇵" * 150, "Plain words. " * 100]
    async with core(tmp_path, cards, policies) as gateway:
        runs = []
        for n in range(200):
            run = gateway.run("panel" if n % 4 == 0 else "bot", f"{n} {inputs[n % 3]}", caller=Caller(f"c{n % 7}"))
            runs.append(asyncio.create_task(run))
            # All in one turn of the loop would, on a slow machine, outlast PostgreSQL's patience with a transaction.
            await asyncio.sleep(0)
        views = await asyncio.gather(*runs)
        [use] = await gateway.gateway.oversight.budgets(ADMIN)
        reported = sum(row.cost for row in await gateway.gateway.oversight.spend(ADMIN))
    await until(lambda: not model.active)
    endings = Counter(view.task.status.stop_reason for view in views)
    print(f"billed {model.bill}, ledger {reported}, {len(model.requests)} calls", dict(seen), dict(endings))
    assert len(seen) == 8
    assert endings["budget"] > 0 < endings["done"] + endings["truncated"]
    assert model.bill <= reported == use.balance.spent == sum(view.task.usage.cost for view in views) <= from_usd(3)
    assert reported > from_usd(2.9)
    assert use.balance.reserved == 0
    assert max(view.task.usage.cost for view in views) <= from_usd(0.12)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(st.integers(0, 300), min_size=1, max_size=3),
    st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60), st.integers(0, 100), st.booleans()), max_size=40),
)
def test_the_ledger_never_overspends_and_never_refuses_what_it_can_pay(limits, moves):
    spent, held = 0, []
    for least, more, percent, settle in moves:
        if settle and held:
            spent += held.pop(least % len(held)) * percent // 100
            continue
        allotment = allot(least, least + more, [(limit, Balance(spent, sum(held))) for limit in limits])
        left = min(limits) - spent
        if allotment.amount is not None:
            assert allotment.amount == min(least + more, left)
            held.append(allotment.amount)
        else:
            assert allotment.crowded == (left >= least)
            assert not allotment.crowded or sum(held) > 0
        assert spent + sum(held) <= min(limits)


def test_periods_are_utc_and_december_runs_into_january():
    last_moment = 1_798_761_599_999  # 2026-12-31T23:59:59.999Z
    assert period_around("hour", last_moment) == (last_moment + 1 - 3_600_000, last_moment + 1)
    assert period_around("day", last_moment) == (last_moment + 1 - 86_400_000, last_moment + 1)
    assert period_around("month", last_moment) == (last_moment + 1 - 31 * 86_400_000, last_moment + 1)


async def test_a_rate_admits_exactly_its_number_for_each_caller(tmp_path, store):
    async with core(tmp_path, {"echo": python_card("echo")}, {"rate": {"rate": {"requests_per_minute": 5}}}) as gateway:
        results = await asyncio.gather(*(gateway.run("echo") for _ in range(12)), return_exceptions=True)
        refused = [each for each in results if isinstance(each, RateLimited)]
        assert len(refused) == 7
        assert 0 < refused[0].retry_after <= 60
        assert "policies/rate.yaml" in str(refused[0])
        assert outcome(await gateway.run("echo", caller=BOB)) == ("completed", "done")


async def test_concurrent_runs_counts_only_those_that_work(tmp_path, store):
    cards = {name: python_card(name) for name in ("asker", "waiter", "echo")}
    async with core(tmp_path, cards, {"rate": {"rate": {"concurrent_runs": 1}}}) as gateway:
        await gateway.run("asker")
        working = await gateway.start("waiter", str(tmp_path / "go"))
        with pytest.raises(RateLimited, match="at once"):
            await gateway.run("echo")
        await gateway.tasks.cancel(ALICE, working.task.id)
        assert outcome(await gateway.run("echo")) == ("completed", "done")
