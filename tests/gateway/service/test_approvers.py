"""Who may decide a request that waits."""

import pytest

from isthmus.gateway.errors import Forbidden, Unknown
from isthmus.gateway.identity.callers import Caller
from tests.support.core import ADMIN, core, outcome
from tests.support.homes import isthmus, python_card, write_home

pytestmark = pytest.mark.anyio

RISK, AUDIT = Caller("rita", ("risk",)), Caller("abe", ("audit",))
DONE = ("completed", "done")
CARDS = {
    "trade": python_card("echo"),
    "via": python_card("delegator", tools=["trade"], options={"to": "trade"}),
    "paid": python_card("echo", price_per_call_usd=0.6),
    "talk": {"kind": "conversation", "description": "Two.", "flow": "pipeline", "members": ["trade", "other"]},
    "other": python_card("echo"),
}
CARDS["talk"]["sign_off"] = True
SUBJECTS = [("trade", "call"), ("via", "call"), ("paid", "limit"), ("talk", "sign_off")]


def policy(agent, *by, **approval):
    holds = agent in ("trade", "via")
    return {
        "match": {"agents": ["trade" if holds else agent]},
        "run": {"on_limit": "ask"},
        "approval": {"when": "always" if holds else "never", "by": by, **approval},
    }


async def deciders(gateway):
    return [who.name for who in (RISK, AUDIT, ADMIN) if await gateway.gateway.approvals.list(who)]


@pytest.mark.parametrize(("agent", "subject"), SUBJECTS)
async def test_the_policy_now_in_force_says_who_decides_and_one_decision_is_enough(tmp_path, store, agent, subject):
    async with core(tmp_path, CARDS, {"p": policy(agent, "risk")}) as gateway:
        view = await gateway.run(agent)
        assert await deciders(gateway) == ["rita", "root"]
        gateway.edit(p=policy(agent, "risk", "audit"))
        assert await deciders(gateway) == ["rita", "abe", "root"]
        gateway.edit(p=policy(agent))
        assert await deciders(gateway) == ["root"]
        gateway.edit(p=policy(agent, "audit"))
        [pending] = await gateway.gateway.approvals.list(AUDIT)
        assert (pending.approval.subject, pending.shown()["by"]) == (subject, ("audit",))
        with pytest.raises(Unknown):
            await gateway.decide(view, approver=RISK)
        assert outcome(await gateway.decide(view, approver=AUDIT)) == DONE


async def test_an_approval_given_after_an_edit_does_not_count_for_the_old_group(tmp_path):
    async with core(tmp_path, CARDS, {"a": policy("trade", "risk")}) as gateway:
        view = await gateway.run("trade")
        gateway.edit(a=policy("trade", "audit"), b=policy("trade", "legal"))
        view = await gateway.decide(view, approver=AUDIT)
        gateway.edit(b=policy("trade", "risk"))
        assert await deciders(gateway) == ["rita", "root"]
        assert outcome(await gateway.decide(view, approver=RISK)) == DONE


@pytest.mark.parametrize(("approved", "ending"), [(True, DONE), (False, ("rejected", "denied"))])
async def test_a_request_whose_rule_has_gone_is_left_to_admins_and_their_refusal_stands(tmp_path, approved, ending):
    async with core(tmp_path, CARDS, {"p": policy("trade", "risk")}) as gateway:
        view = await gateway.run("trade")
        gateway.edit(p={"run": {"max_turns": 9}})
        assert await deciders(gateway) == ["root"]
        assert outcome(await gateway.decide(view, approved)) == ending


@pytest.mark.parametrize("agent", [agent for agent, _ in SUBJECTS])
@pytest.mark.parametrize("caller", [RISK, ADMIN])
async def test_self_false_holds_from_the_moment_that_it_is_written(tmp_path, agent, caller):
    async with core(tmp_path, CARDS, {"p": policy(agent, "risk")}) as gateway:
        view = await gateway.run(agent, caller=caller)
        gateway.edit(own={"match": {"agents": [agent]}, "approval": {"when": "never", "self": False}})
        [pending] = await gateway.gateway.approvals.list(caller)
        assert '"approval.self: false", policies/own.yaml:' in pending.barred
        with pytest.raises(Forbidden, match="somebody else must approve"):
            await gateway.decide(view, approver=caller)
        assert outcome(await gateway.decide(view, approver=Caller("ray", ("risk",)))) == DONE


async def test_a_caller_may_refuse_their_own_request_and_a_role_decides_nothing(tmp_path):
    async with core(tmp_path, CARDS, {"p": policy("trade", "risk", self=False)}) as gateway:
        view = await gateway.run("trade", caller=RISK)
        assert "other than rita" in view.note
        with pytest.raises(Forbidden, match="only reads"):
            await gateway.decide(view, False, Caller("abe", ("risk",), role="auditor"))
        assert outcome(await gateway.decide(view, False, RISK)) == ("rejected", "denied")


async def test_local_cannot_approve_its_own_run_even_while_the_home_is_broken(tmp_path):
    async with core(tmp_path, CARDS, {"p": policy("trade", self=False)}) as gateway:
        view = await gateway.run("trade", caller=gateway.gateway.local_caller)
    for cards in ({}, {"broken": "kind: ["}):
        refused = isthmus(write_home(tmp_path, cards), "approvals", "approve", view.task.metadata["approval_id"])
        assert refused.returncode
        assert '"approval.self: false", policies/p.yaml:' in refused.stderr
