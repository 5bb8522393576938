import subprocess
import sys
from decimal import Decimal
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isthmus.gateway.models.model import Tokens
from isthmus.gateway.models.price_list import SURELY_PUBLISHED, price_of
from isthmus.gateway.models.prices import UNLIMITED
from isthmus.home import write_starters


def own(prompt, output, **cache):
    return SimpleNamespace(input=Decimal(prompt), output=Decimal(output), **cache)


@pytest.mark.parametrize(
    ("model", "tokens", "cost"),
    [
        ("claude-opus-5-6", Tokens(1000, 100), 6_000_000),
        ("claude-sonnet-4-6", Tokens(1, 10, 100, 1000, 10_000), 3000 + 150_000 + 30_000 + 3_750_000 + 60_000_000),
        ("claude-sonnet-4-6", Tokens(300_000), 900_000_000),
        ("claude-haiku-4-5-20251001", Tokens(1, 1), 6000),
        ("claude-haiku-5-5", Tokens(100_000, 1), 10_000_500),
        ("claude-haiku-5-5", Tokens(100_000, 1, cache_read=1), 50_002_550),
        ("claude-haiku-5-5", Tokens(cache_write=1, us_only=True), 138),
        ("claude-opus-5-6", Tokens(1, 1, us_only=True, fast=True), 52_800),
    ],
)
def test_costs(model, tokens, cost):
    assert price_of(model, {}).cost(tokens) == cost


@pytest.mark.parametrize("model", ["claude-opus-5-7", "claude-opus-4-60", "claude-haiku-4-5-pro", "opus", ""])
def test_a_similar_name_has_no_price(model):
    assert price_of(model, {}) is None


def test_the_users_price_wins_and_a_missing_cache_rate_is_not_a_discount():
    prices = {"claude-opus-5-6": own("1", "2", cache_read=None), "tiny": own("0.0001", "0", cache_write=Decimal(0))}
    assert price_of("claude-opus-5-6-20261201", prices).cost(Tokens(1, 1, 1, 1, 1)) == 1000 + 2000 + 1000 + 1250 + 2000
    assert price_of("tiny", prices).cost(Tokens(1, cache_write=1000)) == 1


def test_free_output_is_unlimited_once_the_prompt_is_paid():
    prices = {"free": own(0, 0), "input-only": own(1, 0)}
    assert price_of("free", prices).affordable(10**6, 0) == UNLIMITED
    assert price_of("input-only", prices).affordable(1, 1374) == 0
    assert price_of("input-only", prices).affordable(1, 1375) == UNLIMITED


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["claude-opus-5-6", "claude-haiku-5-5", "claude-sonnet-4-5"]),
    st.lists(st.integers(0, 120_000), min_size=5, max_size=5),
    st.integers(0, 10**10),
)
def test_the_ceiling_covers_any_call_and_affordable_is_its_inverse(model, counts, amount):
    price, tokens = price_of(model, {}), Tokens(*counts[:4], us_only=True)
    assert price.cost(tokens) <= price.ceiling(tokens.prompt + counts[4], tokens.output)
    most = price.affordable(tokens.prompt, amount)
    assert price.ceiling(tokens.prompt, most + 1) > amount
    assert most == 0 or price.ceiling(tokens.prompt, most) <= amount


@pytest.mark.parametrize("api", ["anthropic", "openai", "bedrock", "vertex", "foundry"])
def test_the_models_that_are_not_looked_up_at_the_start_have_a_price(api):
    assert all(price_of(model, {}, api) for model in SURELY_PUBLISHED)


def test_the_starters_are_checked_without_the_library_of_prices(tmp_path):
    write_starters(tmp_path)
    loading = "from isthmus.wiring.files import load_home; import pathlib, sys; load_home(pathlib.Path(sys.argv[1]))"
    script = f"{loading}; print('genai_prices' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "False\n"
