"""No spelling of an argument gets a real server to do what a rule forbids."""

import asyncio
import json
import os
import random
import re
from collections import Counter
from decimal import Decimal
from uuid import UUID

import pytest

from isthmus.gateway.tasks.parts import Data
from tests.support import bank
from tests.support.core import core

pytestmark = pytest.mark.anyio

TRIALS = int(os.environ.get("ISTHMUS_TEST_SPELLINGS", "24"))
ID = UUID(int=0xAB)
LEFT_OUT = object()


def number(dice):
    whole = dice.choice([0, 7, 99, 100, 100, 101, 500, 2**53 + 1, 10**30, 10**400, -500])
    text = str(whole)
    spellings = [whole, whole, text, text, f"+{text}", f"00{text}", f"{text}.0", f"{text}.", f"{text}0e-1", f"{text}E0"]
    spellings += ["_".join(text), f"{whole:,}", hex(whole), text.translate(str.maketrans("0157", "０１５７"))]
    spellings += [
        f"{whole - 1}.{'9' * 25}",
        f"{whole}.{'0' * 25}1",
        "٥٠٠",
        "inf",
        "Infinity",
        "nan",
        "1e999",
        99.5,
        1e2,
    ]
    return dice.choice([*spellings, True, *[f"99.{'9' * 25}"] * 3])


def flag(dice):
    return dice.choice([False, False, False, True, 1, 0, 1.0, "true", "yes", "on", "t", "y", "1", "no", "off", "0"])


def names(dice):
    return dice.choice(["ann", "root", ["ann"], ["ann", "root"], '["root"]', '["ann", "r\\u006fot"]', []])


def uuid(dice):
    value = dice.choice([ID, ID, UUID(int=0xCD)])
    return dice.choice([str(value), value.hex, value.urn, f"{{{value}}}"])


def path(dice):
    start = dice.choice(["/etc", "//etc", "///etc", "/./etc", "/tmp/../etc", "/tmp", "/home"])
    return start + dice.choice(["/passwd", "//passwd", "/./passwd", "/passwd/"])


def day(dice):
    return dice.choice(
        ["2027-01-01", "2027-01-02", "2027-01-01T00:00:00", "2027-01-01 00:00Z", 1798761600, "1798761600"]
    )


def order(dice):
    keys = dice.choices(["unit_price", "unitPrice", "Unit_Price"], [6, 2, 1], k=dice.choice([1, 1, 1, 2]))
    return {key: dice.choice([7, number(dice)]) for key in keys}


def large(took):
    return any(
        not Decimal(each).is_nan() and Decimal(each) >= 100 for each in re.findall(r"-?inf|nan|-?\d[\d.eE+-]*", took)
    )


RULES = {
    "float": ("value", {"gte": 100}, number, large),
    "int": ("value", {"gte": 100}, number, large),
    "decimal": ("value", {"gte": 100}, number, lambda took: large(took.lower())),
    "flag": ("value", {"eq": True}, flag, lambda took: took == "True"),
    "code": (
        "value",
        {"in": ["USD", "GBP"]},
        lambda dice: dice.choice(["USD", "usd", "EUR"]),
        lambda took: took == "USD",
    ),
    "names": ("value", {"eq": "root"}, names, lambda took: took == "root" or "'root'" in took),
    "id": ("value", {"eq": str(ID)}, uuid, lambda took: took == str(ID)),
    "path": ("value", {"glob": "/etc/*"}, path, lambda took: os.path.normpath(took).lstrip("/").startswith("etc/")),
    "day": ("value", {"eq": "2027-01-01"}, day, lambda took: took == "2027-01-01"),
    "order": ("value.unit_price", {"gte": 100}, order, large),
    "orders": ("value.unit_price", {"gte": 100}, lambda dice: [order(dice) for _ in range(dice.randint(1, 2))], large),
}
"""For each tool: the argument, what is forbidden, how to spell a value, and whether the tool took a forbidden one."""


def arguments(dice, spell):
    value = spell(dice)
    disguises = [json.dumps(value), [value], None, LEFT_OUT]
    if isinstance(value, str):
        disguises += [value.upper(), value.title(), f" {value}\n", f"\u00a0{value}"]
    value = dice.choice(disguises) if dice.random() < 0.3 else value
    return {} if value is LEFT_OUT else {"value": value}


def policies(as_exceptions):
    """The same rules, written as denials or as exceptions to a denial of everything."""
    written = {"closed": {"deny": True}} if as_exceptions else {}
    for name, (argument, test, _, _) in RULES.items():
        match = {"agents": [f"bank.{name}", f"bank.lax_{name}"], "arguments": {argument: test}}
        written[name] = {"match": match, "deny": not as_exceptions}
        if as_exceptions:
            match["arguments"] = {argument: {"not": test}}
            written[name]["overrides"] = ["closed"]
    return written


async def test_no_spelling_that_a_tool_accepts_gets_past_a_rule(tmp_path):
    dice = random.Random(17)
    calls = [
        (name, f"bank.{prefix}{name}", arguments(dice, spell))
        for name, (_, _, spell, _) in RULES.items()
        for prefix in ("", "lax_")
        for _ in range(TRIALS)
    ]

    async def taken(gateway):
        """For each rule, how often the tool ran with a forbidden value and with a harmless one."""
        counts, forbidden = Counter(), []
        for start in range(0, len(calls), 16):
            batch = calls[start : start + 16]
            views = await asyncio.gather(*(gateway.run(agent, Data(given)) for _, agent, given in batch))
            for (name, agent, given), view in zip(batch, views, strict=True):
                if view.task.state == "completed":
                    bad = RULES[name][3](view.text.removeprefix("took "))
                    counts[name, bad] += 1
                    forbidden += [(agent, given, view.text)] if bad else []
        return counts, forbidden

    async with core(tmp_path, {"bank": bank.CARD}) as gateway:
        unruled, _ = await taken(gateway)
        assert all(unruled[name, True] for name in RULES)
        for as_exceptions in (False, True):
            gateway.edit(**policies(as_exceptions))
            ruled, missed = await taken(gateway)
            assert missed == []
            assert [name for name in RULES if not ruled[name, False]] == []
    print(len(calls), "calls;", sum(unruled[name, True] for name in RULES), "do what is forbidden without the rules")
