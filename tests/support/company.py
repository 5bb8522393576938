"""A gateway after a busy week: 300 runs, 120 requests that wait, and two replicas."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import patch

from msgspec.structs import replace

from isthmus.gateway.clock import DAY, iso, now
from isthmus.gateway.identity.callers import Caller
from tests.support.console import FIXTURES
from tests.support.core import core
from tests.support.homes import Server, claude_card, python_card
from tests.support.mcp_remote import McpRemote
from tests.support.replicas import together

RUNS, WAITING, OLD_RUNS = 300, 120, 3
OLD_DAY = iso(now() - 10 * DAY)[:10]
GRACE = Caller("corp:00u1a2b3", display_name="Grace Hopper")
CALLERS = [
    Caller("admin", admin=True),
    Caller("narrow", admin=True, agents=("rare",)),
    Caller("auditor", ("risk",), role="auditor"),
    Caller("finance", role="finance"),
    Caller("rita", ("risk",)),
    Caller("ray", ("risk",)),
    Caller("lena", ("legal",)),
    Caller("olga", ("orders",)),
    Caller("ivy", ("interns",)),
    *map(Caller, ("alice", "bob", "clerk")),
]
ORDER = {
    "type": "object",
    "required": ["sku", "count", "to"],
    "properties": {
        "sku": {"type": "string", "pattern": r"^[A-Z]{3}-\d+$", "examples": ["ABC-1"]},
        "count": {"type": "integer", "minimum": 5},
        "to": {"$ref": "#/$defs/place"},
    },
    "$defs": {"place": {"type": "object", "required": ["town"], "properties": {"town": {"enum": ["O'Fallon"]}}}},
}


def held_by(agent, group, **approval):
    return {"match": {"agents": [agent]}, "approval": {"when": "always", "by": [group], **approval}}


POLICIES = {
    "orders": held_by("order", "orders"),
    "payments": held_by("pay", "risk"),
    "contracts": held_by("contract", "risk"),
    "expenses": held_by("expense", "risk", self=False),
    "slip": held_by("bank.ecoh", "risk"),
    "spending": {
        "match": {"agents": ["spender"]},
        "run": {"max_cost_usd": 0.25, "on_limit": "ask"},
        "approval": {"when": "tainted", "by": ["risk"]},
    },
    "interns": {"match": {"groups": ["interns"]}, "budgets": [{"per": "all", "period": "month", "max_cost_usd": 5}]},
}


def _cards(model, bank):
    own = FIXTURES / "console_agents.py"
    talk = {"kind": "conversation", "description": "A talk.", "max_turns": 2}
    return {
        **{name: python_card("echo") for name in ("echo", "rare", "order", "pay", "contract", "expense")},
        "shop": python_card("echo", input_schema=ORDER),
        "priced": python_card("echo", price_per_call_usd=0.125),
        "spender": python_card("spender", own, tools=["priced"]),
        "payer": python_card("two_payments", own, tools=["pay"]),
        "interviewer": python_card("interviewer", own),
        "asker": python_card("asker"),
        "late-asker": python_card("late_asker", own),
        "waiter": python_card("waiter"),
        "writer": claude_card(model),
        "asking-talk": {**talk, "members": ["late-asker", "writer"]},
        "slow-talk": {**talk, "members": ["writer", "echo"]},
        "interview": {**talk, "members": ["asker", "writer"]},
        "bank": bank.card(),
    }


async def _seed(path, cards):
    async with core(path, cards, POLICIES, {"retention_days": 40}) as gateway:
        clerk, clock = Caller("clerk"), time.time_ns
        with patch("time.time_ns", lambda: clock() - 10 * DAY * 10**6):
            for number in range(OLD_RUNS):
                await gateway.run("echo", f"An old note, number {number}", caller=clerk)
        for number in range(RUNS - OLD_RUNS):
            text = "Where is the Zeppelin 发票?" if number == 7 else f"Routine question number {number}"
            await gateway.run("rare" if number % 9 == 0 else "echo", text, caller=clerk)
        for number in range(WAITING):
            await gateway.run("order", f"Order number {number}", caller=clerk)
        await gateway.run("priced", "A quote, please", caller=GRACE)
        canceled, refused = [(await gateway.run("contract", "A draft", caller=Caller("temp"))).task for _ in range(2)]
        await gateway.gateway.oversight.cancel(replace(GRACE, admin=True), canceled.id)
        await gateway.gateway.approvals.decide(replace(GRACE, admin=True), refused.status.waiting.approval.id, False)
        return {caller.name: await gateway.gateway.tokens.create(caller) for caller in CALLERS}


@contextmanager
def company(path, model):
    """Yields one server. It has the `replica`, the `bank` that is an MCP remote, and `tokens` by name."""
    with McpRemote(path / "bank", "http") as bank:
        home, env = path / "home", {"TEST_MODEL_KEY": model.key}
        with ThreadPoolExecutor(1) as thread:
            tokens = thread.submit(asyncio.run, _seed(home, _cards(model, bank))).result()
        with together(Server(home, env=env), Server(home, env=env)) as (server, replica):
            server.replica, server.bank, server.tokens = replica, bank, tokens
            yield server
