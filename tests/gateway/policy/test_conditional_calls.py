"""Rules on arguments and hints, and globs of tools, in front of a real server."""

import json

import pytest

from isthmus.gateway.errors import UnknownAgent
from isthmus.gateway.home.case_results import try_case
from isthmus.gateway.home.cases import Case
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.money import from_usd
from isthmus.gateway.tasks.parts import Data
from tests.bridge.ways import opened
from tests.support import bank
from tests.support.core import ADMIN, ALICE, core, outcome
from tests.support.homes import Server, claude_card, python_card, write_home
from tests.support.model_server import Say, Use

pytestmark = pytest.mark.anyio

DONE = ("completed", "done")
RISK = Caller("rita", ("risk",))
SCHEMA = {"type": "object", "properties": {"amount": {"type": "number"}}}
CARDS = {
    "bank": bank.CARD,
    "order": python_card("echo", input_schema=SCHEMA),
    "via": python_card("delegator", tools=["bank.p*"], options={"to": "bank.pay"}),
}


def over(amount, *agents, **rules):
    return {"match": {"agents": agents, "arguments": {"amount": {"gt": amount}}}, **rules}


HELD = {"large": over(100, "bank.pay", "bank.wire", "order", approval={"by": ["risk"]})}


def held(view):
    return view.task.metadata.get("waiting_for") == "approval"


def test_it_holds_on_both_protocols_and_hides_nothing(tmp_path):
    policies = HELD | {"huge": over(1000, "bank", "order", deny=True)}
    with Server(write_home(tmp_path, CARDS, policies)) as server:
        for name in ("a2a 0.3", "mcp http 2026"):
            with opened(server, name) as way:
                for agent in ("bank.pay", "order"):
                    states = [way.run(agent, [{"amount": amount}]).state for amount in (100, 500, 5000, 7)]
                    assert states == ["completed", "input-required", "rejected", "completed"]
                    assert way.offers(agent)
                assert "with these arguments (policies/huge.yaml:" in way.run("bank.pay", [{"amount": "5e3"}]).text


async def test_it_holds_for_a_model_a_conversation_and_run_call(tmp_path, model):
    talk = {"kind": "conversation", "description": "Two steps.", "flow": "pipeline", "members": ["bank.pay", "echo"]}
    cards = CARDS | {"talk": talk, "echo": python_card("echo"), "bot": claude_card(model, tools=["bank.pay"])}
    async with core(tmp_path, cards, HELD) as gateway:
        for amount, waits in (("5", False), ("500", True)):
            model.script(Use(("bank__pay", {"amount": amount})), Say("Done."))
            for agent in ("bot", "talk", "via"):
                view = await gateway.run(agent, json.dumps({"amount": amount}))
                assert held(view) == waits
                if waits:
                    [pending] = await gateway.gateway.approvals.list(RISK)
                    assert [part.data for part in pending.approval.parts] == [{"amount": 500}]
                    view = await gateway.decide(view, approver=RISK)
                assert view.task.state == "completed"


async def test_text_sent_before_the_server_is_up_is_judged_once_it_is_settled(tmp_path, monkeypatch):
    async with core(tmp_path, CARDS, HELD) as gateway:
        kind = gateway.gateway.kinds["mcp"]
        settle = kind.settle

        async def too_slow(card, caller, tool, message):
            monkeypatch.setattr(kind, "settle", settle)
            return message

        for amount, waits in (("5", False), ("500", True)):
            monkeypatch.setattr(kind, "settle", too_slow)
            view = await gateway.run("bank.wire", amount)
            assert (held(view), view.history[0].text) == (waits, amount)
        gateway.edit(large=over(400, "bank.wire", approval={"by": ["audit"]}))
        assert await gateway.gateway.approvals.list(RISK) == []
        assert (await gateway.decide(view, approver=Caller("abe", ("audit",)))).text == "wired 500"


async def test_a_hint_tightens_and_never_loosens(tmp_path, store):
    policies = {
        "harm": {"match": {"hints": ["destructive"]}, "approval": {"by": ["risk"]}},
        "slow": {"match": {"hints": ["destructive"], "agents": ["bank.get_*"]}, "run": {"max_seconds": 0.001}},
        "trust": {"match": {"hints": ["read_only"]}, "run": {"max_cost_usd": 5}},
    }
    cards = CARDS | {"dear": bank.CARD | {"price_per_call_usd": 1}}
    async with core(tmp_path, cards, policies) as gateway:
        for agent in ("bank.get_balance", "bank.get_statement", "order"):
            assert outcome(await gateway.run(agent, Data({}))) == DONE
        assert outcome(await gateway.run("dear.get_balance", Data({}))) == ("rejected", "cost_cap")
        view = await gateway.run("via", Data({}))
        assert held(view)
        assert outcome(await gateway.decide(view, approver=RISK)) == DONE


async def test_a_conditional_budget_counts_only_the_calls_that_fit(tmp_path, store):
    policies = {"large": over(100, "paid", budgets=[{"per": "all", "period": "month", "max_cost_usd": 0.1}])}
    async with core(tmp_path, {"paid": python_card("echo", price_per_call_usd=0.1)}, policies) as gateway:
        views = [await gateway.run("paid", Data({"amount": amount})) for amount in (1, 500, 1, 500)]
        [use] = await gateway.gateway.oversight.budgets(ADMIN)
    assert [view.task.status.stop_reason for view in views] == ["done", "done", "done", "budget"]
    assert (use.account.whose, use.balance.spent) == ("everyone, calling paid, where amount > 100", from_usd(0.1))


async def test_the_cap_that_is_shown_is_the_one_that_the_arguments_bring(tmp_path):
    async with core(tmp_path, CARDS, {"large": over(100, "order", run={"max_cost_usd": 0.01})}) as gateway:
        small, large = [await gateway.run("order", Data({"amount": amount})) for amount in (1, 500)]
        caps = [(await gateway.gateway.oversight.cap(view.task))[0] for view in (small, large)]
    assert caps[0] > caps[1] == from_usd(0.01)


async def test_a_glob_gives_a_card_the_tools_that_fit_and_no_others(tmp_path, model):
    cards = CARDS | {
        "bot": claude_card(model, tools=["bank.get_*", "bank.wire"]),
        "lost": claude_card(model, tools=["bank.gte_*"]),
        "sly": python_card("delegator", tools=["bank.get_*"], options={"to": "bank.pay"}),
        "whole": python_card("delegator", tools=["bank.get_*"], options={"to": "bank"}),
    }
    model.script(Use(("bank__get_balance", {}), ("bank__pay", {})), Say("Done."))
    async with core(tmp_path, cards) as gateway:
        children = await gateway.children(await gateway.run("bot"))
        assert [(child.agent, child.state) for child in children] == [("bank.get_balance", "completed")]
        assert 'no tool that fits "bank.gte_*"' in (await gateway.run("lost")).note
        for agent in ("sly", "whole"):
            assert "does not list it" in (await gateway.run(agent, Data({"tool": "pay"}))).note
    offered = {name for name in model.requests[0].tool_names if name.startswith("bank")}
    assert offered == {"bank__get_balance", "bank__get_statement", "bank__wire"}


async def test_a_case_gets_the_answer_that_the_real_call_does(tmp_path):
    cards = CARDS | {"inner": python_card("echo", visibility="internal")}
    policies = HELD | {
        "closed": {"match": {"groups": ["interns"], "agents": ["bank", "order"]}, "deny": True},
        "petty": {"match": {"agents": ["bank.pay"], "arguments": {"amount": {"lt": 10}}}, "deny": False},
        "harm": {"match": {"hints": ["destructive"], "callers": ["rita"]}, "approval": {}},
        "huge": over(1000, "bank.pay", "order", allow={"groups": ["risk"]}),
    }
    policies["petty"]["overrides"] = ["closed"]
    seen = set()
    async with core(tmp_path, cards, policies) as gateway:

        async def real(caller, agent, arguments):
            try:
                view = await gateway.run(agent, Data(arguments), caller=caller)
            except UnknownAgent:
                return "denied"
            last = (await gateway.children(view) or [view.task])[-1]
            return "approval" if held(view) else {"done": "allowed", "denied": "denied"}[last.status.stop_reason]

        for caller in (ALICE, RISK, Caller("ivy", ("interns",))):
            for *via, agent in (["bank.pay"], ["via", "bank.pay"], ["order"], ["inner"], ["bank.get_balance"]):
                for arguments in ({}, {"amount": 5}, {"amount": 50}, {"amount": 500.5}, {"amount": 5000}):
                    hints = ["read_only"] if "get_" in agent else None
                    keys = {"caller": caller.name, "groups": caller.groups, "arguments": arguments, "hints": hints}
                    case = Case(agent=agent, via=via, expect=await real(caller, [*via, agent][0], arguments), **keys)
                    assert try_case(gateway.gateway.catalog, case).failures == [], case
                    seen.add((caller.name, case.expect))
    assert {each for name, each in seen if name == "rita"} == {"allowed", "denied", "approval"}
