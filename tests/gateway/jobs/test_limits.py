"""A run's limits, billed by the model server."""

import threading
from decimal import Decimal

import pytest

from isthmus.gateway.errors import Invalid
from isthmus.gateway.money import from_usd
from tests.support.core import core, outcome, until
from tests.support.homes import claude_card, python_card, write_home
from tests.support.model_server import Say, Use, words

pytestmark = pytest.mark.anyio


def cards(model):
    return {
        "bot": claude_card(model, tools=["echo", "helper", "paid"], max_tokens=8000),
        "helper": claude_card(model, system="You help.", max_tokens=8000),
        "echo": python_card("echo"),
        "paid": python_card("echo", price_per_call_usd=0.2),
        "waiter": python_card("waiter"),
        "asker": python_card("asker"),
        "via-waiter": python_card("delegator", tools=["waiter"], options={"to": "waiter"}),
    }


def for_ever(request):
    return Use(("echo", {"message": "again"}), text=words(1500))


async def test_a_loop_stops_under_its_cap_with_its_work_and_the_line_of_the_limit(tmp_path, model):
    model.respond = for_ever
    async with core(tmp_path, cards(model), {"default": "run:\n  max_cost_usd: 0.15\n"}) as gateway:
        view = await gateway.run("bot")
    assert outcome(view) == ("failed", "cost_cap")
    assert "of this run's $0.15 is left (policies/default.yaml:2)" in view.note
    assert view.text == words(1500)
    assert from_usd(0.07) < model.bill == view.task.usage.cost <= from_usd(0.15)
    asked = [request.max_tokens for request in model.requests]
    assert asked[0] == 8000 > asked[-1] >= 2000


async def test_with_no_policy_the_cap_is_fifty_cents(tmp_path, model):
    model.respond = for_ever
    async with core(tmp_path, cards(model)) as gateway:
        view = await gateway.run("bot")
    assert "$0.50 is left (the built-in default)" in view.note
    assert model.bill <= from_usd(0.5)


@pytest.mark.parametrize(("cap", "asked"), [(0.01, 0), (0, 0), (0.05, 1)])
async def test_a_caller_may_lower_the_cap(tmp_path, model, cap, asked):
    model.script(Say(words(9000)))
    async with core(tmp_path, cards(model), {"default": {"run": {"on_limit": "ask"}}}) as gateway:
        view = await gateway.run("bot", max_cost_usd=cap)
    assert outcome(view) == ("failed" if asked else "rejected", "cost_cap")
    assert "the caller's max_cost_usd" in view.note
    assert (len(model.requests), bool(view.text)) == (asked, bool(asked))
    assert model.bill <= from_usd(cap)


async def test_a_caller_cannot_raise_the_cap_or_garble_it(tmp_path, model):
    async with core(tmp_path, cards(model), {"default": {"run": {"max_cost_usd": 0.01}}}) as gateway:
        assert outcome(await gateway.run("bot", max_cost_usd=100)) == ("rejected", "cost_cap")
        for cap in (-1, "5", True, float("nan"), [1]):
            with pytest.raises(Invalid, match="max_cost_usd"):
                await gateway.run("bot", max_cost_usd=cap)


async def test_a_long_input_is_counted_before_it_is_refused(tmp_path, model):
    async with core(tmp_path, cards(model), {"default": {"run": {"max_cost_usd": 0.15}}}) as gateway:
        view = await gateway.run("bot", "The quarter went well. " * 4000)
    assert (outcome(view), len(model.counts)) == (("completed", "done"), 1)


async def test_parallel_children_wait_for_each_other_rather_than_overspend_or_fail(tmp_path, model):
    def respond(request):
        if "You help." in request.system:
            return Say(words(100), delay=0.02)
        return Say("Done.") if request.tool_results else Use(*[("helper", {"message": "go"})] * 8)

    model.respond = respond
    async with core(tmp_path, cards(model), {"default": {"run": {"max_cost_usd": 0.25}}}) as gateway:
        view = await gateway.run("bot")
        children = await gateway.children(view)
    assert [child.state for child in children] == ["completed"] * 8
    assert {request.max_tokens for request in model.requests} == {8000}
    assert model.peak <= 2
    assert view.task.usage.cost == model.bill > sum(child.usage.cost for child in children) > 0


async def test_only_a_policy_that_names_a_child_limits_it_further(tmp_path, model):
    policies = {
        "default": {"run": {"max_cost_usd": 0.001}},
        "bot": {"match": {"agents": ["bot"]}, "overrides": ["default"], "run": {"max_cost_usd": 1}},
        "paid": {"match": {"agents": ["paid"]}, "run": {"max_cost_usd": 0.0005}},
    }
    model.script(Use(("helper", {"message": "a"}), ("paid", {"message": "b"})))
    async with core(tmp_path, cards(model), policies) as gateway:
        view = await gateway.run("bot")
        children = {child.agent: child.status for child in await gateway.children(view)}
    assert (view.task.state, children["helper"].state, children["paid"].stop_reason) == (
        "completed",
        "completed",
        "cost_cap",
    )
    assert "paid's limit is $0.0005 (policies/paid.yaml" in children["paid"].message.text


async def test_a_fixed_price_counts_against_the_cap(tmp_path, model):
    model.script(Use(*[("paid", {"message": "x"})] * 3))
    async with core(tmp_path, cards(model)) as gateway:
        view = await gateway.run("bot")
        assert sorted(child.state for child in await gateway.children(view)) == ["completed", "completed", "rejected"]
    assert view.task.usage.cost == model.bill + from_usd(0.4) <= from_usd(0.5)


@pytest.mark.parametrize(
    ("limit", "says"), [({"max_turns": 3}, "3 turns"), ({"max_total_tokens": 20000}, "20,000 tokens")]
)
async def test_turn_and_token_limits(tmp_path, model, limit, says):
    model.respond = for_ever
    async with core(tmp_path, cards(model), {"default": {"run": limit}}) as gateway:
        view = await gateway.run("bot")
    assert (outcome(view), says in view.note) == (("failed", "run_limit"), True)
    assert len(model.requests) == 3 if "max_turns" in limit else 10000 < view.task.usage.tokens <= 20000


async def test_the_time_limit_stops_work_and_does_not_count_waiting(tmp_path, model):
    async with core(tmp_path, cards(model), {"default": "run:\n  max_seconds: 1\n"}) as gateway:
        await gateway.run("waiter", str(tmp_path))  # A first call loads and stores the card, which takes time.
        asked, slow = await gateway.run("asker"), await gateway.run("via-waiter", str(tmp_path / "never"))
        assert (outcome(slow), "policies/default.yaml:2" in slow.note) == (("failed", "run_limit"), True)
        assert [child.state for child in await gateway.children(slow)] == ["canceled"]
        assert outcome(await gateway.reply(asked, "Ada")) == ("completed", "done")


async def test_a_model_must_be_allowed_at_every_level(tmp_path, model):
    home = cards(model)
    home["helper"] = {**claude_card(model), "model": "claude-opus-5-6"}
    model.script(Use(("helper", {"message": "x"})))
    async with core(
        tmp_path, home, {"cheap": {"match": {"agents": ["bot"]}, "models": ["claude-sonnet-*"]}}
    ) as gateway:
        [child] = await gateway.children(await gateway.run("bot"))
        assert (child.state, child.status.stop_reason) == ("rejected", "denied")
        assert {request.model for request in model.requests} == {"claude-sonnet-5-6"}
        assert outcome(await gateway.run("helper")) == ("completed", "done")


async def test_on_limit_ask_waits_for_a_grant_and_repeats_nothing(tmp_path, model):
    model.respond = for_ever
    async with core(tmp_path, cards(model), {"default": {"run": {"max_cost_usd": 0.06, "on_limit": "ask"}}}) as gateway:
        view = await gateway.run("bot")
        assert (view.task.metadata["waiting_for"], view.task.status.waiting.approval.limit) == ("approval", "cost")
        assert model.bill <= from_usd(0.06)
        view = await gateway.decide(view, grant=Decimal("0.05"))
        assert view.task.state == "input-required"
        assert from_usd(0.06) < model.bill <= from_usd(0.11)
        assert await gateway.gateway.oversight.cap(view.task) == (from_usd(0.11), "policies/default.yaml:3")
        view = await gateway.decide(view, approved=False, note="That is enough.")
    assert (outcome(view), "root refused: That is enough." in view.note) == (("failed", "cost_cap"), True)
    assert [len(request.messages) for request in model.requests] == list(range(1, 2 * len(model.requests), 2))


async def test_a_refused_grant_buys_nothing_more_and_keeps_the_answer(tmp_path, model):
    model.respond = lambda request: Say(words(40_000))
    policy = {"run": {"max_cost_usd": 0.4, "on_limit": "ask"}}
    async with core(tmp_path, {"bot": claude_card(model, max_tokens=60_000)}, {"default": policy}) as gateway:
        paused = await gateway.run("bot")
        view = await gateway.decide(paused, approved=False)
    assert (outcome(view), len(model.requests)) == (("failed", "cost_cap"), 1)
    assert view.text.startswith(paused.text) and len(view.text) > 100_000


async def test_one_grant_pays_for_the_call_that_waits_and_its_turn_counts_once(tmp_path, model):
    model.respond = for_ever
    policy = {"run": {"max_cost_usd": 0, "max_turns": 1, "on_limit": "ask"}}
    async with core(tmp_path, cards(model), {"default": policy}) as gateway:
        view = await gateway.decide(await gateway.run("bot"))
        assert (len(model.requests), view.task.usage.turns) == (1, 1)
        assert "Paused before turn 2: this run's limit of 1 turn is used up" in view.note
        with pytest.raises(Invalid, match="whole number of turns"):
            await gateway.decide(view, grant=Decimal("0.5"))


async def test_a_deny_stops_a_loop_under_way(tmp_path, model):
    edited = threading.Event()
    model.script(Use(("helper", {"message": "go"}), hold=edited))
    async with core(tmp_path, cards(model)) as gateway:
        view, home = await gateway.start("bot"), gateway.gateway.home
        await until(lambda: model.requests)
        write_home(tmp_path, policies={"stop": {"match": {"agents": ["bot"]}, "deny": True}})
        await until(lambda: home.catalog.policies)
        edited.set()
        view = await gateway.settled(view)
    assert (outcome(view), len(model.requests)) == (("failed", "denied"), 1)


async def test_on_limit_ask_can_grant_time(tmp_path, model):
    async with core(tmp_path, cards(model), {"default": {"run": {"max_seconds": 0.5, "on_limit": "ask"}}}) as gateway:
        view = await gateway.run("via-waiter", str(tmp_path / "go"))
        assert view.task.status.waiting.approval.limit == "seconds"
        (tmp_path / "go").touch()
        assert (await gateway.decide(view, grant=Decimal(60))).text == "waiter said: released"


async def test_a_call_that_passes_its_reservation_is_charged_in_full_and_reported(tmp_path, model, caplog, monkeypatch):
    monkeypatch.setattr("isthmus.gateway.kinds.model.attempts.bound", lambda content: 0)
    async with core(tmp_path, {"bot": claude_card(model, max_tokens=10)}) as gateway:
        view = await gateway.run("bot", words(5000))
    assert view.task.usage.cost == model.bill
    assert "more than the" in caplog.text
