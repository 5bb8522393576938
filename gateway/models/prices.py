"""What a model call costs, and the most that it can cost."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from math import ceil
from typing import Any

from msgspec import Struct

from isthmus.gateway.models.model import Tokens
from isthmus.gateway.money import DOLLAR

UNLIMITED = 2**62
"""What `affordable` answers when output is free."""

_US_ONLY = Fraction(11, 10)
_FAST = 2
_SNAPSHOT = re.compile(r"-(\d{8}|latest)\Z")

# USD per million tokens of input, output and cache reads, as of 2026-12-25, for models that genai-prices lacks.
# Their cache rates are unconfirmed, and follow those of the 5.5 models.
_RECENT = {
    "claude-opus-5-6": (Decimal(4), Decimal(20), Decimal("0.20")),
    "claude-sonnet-5-6": (Decimal(2), Decimal(10), Decimal("0.10")),
}


class Rates(Struct, frozen=True):
    """Billionths of a dollar for one token."""

    input: Fraction
    output: Fraction
    cache_read: Fraction
    cache_write: Fraction
    cache_write_1h: Fraction


class Price(Struct, frozen=True):
    """One model's rates."""

    base: Rates
    tiers: tuple[tuple[int, Rates], ...] = ()
    """In rising order: a prompt longer than the number pays those rates on all of its call's tokens."""

    def cost(self, tokens: Tokens) -> int:
        rates = self._reached(tokens.prompt)[-1]
        total = (
            tokens.input * rates.input
            + tokens.output * rates.output
            + tokens.cache_read * rates.cache_read
            + tokens.cache_write * rates.cache_write
            + tokens.cache_write_1h * rates.cache_write_1h
        )
        return ceil(total * (_US_ONLY if tokens.us_only else 1) * (_FAST if tokens.fast else 1))

    def ceiling(self, prompt_tokens: int, output_tokens: int) -> int:
        """The most that a call of at most this size can cost."""
        prompt, output = self._dearest(prompt_tokens)
        return ceil(prompt_tokens * prompt + output_tokens * output)

    def affordable(self, prompt_tokens: int, amount: int) -> int:
        """The most output tokens whose ceiling is within `amount`."""
        prompt, output = self._dearest(prompt_tokens)
        left = amount - prompt_tokens * prompt
        if left < 0:
            return 0
        return left // output if output else UNLIMITED

    def _reached(self, prompt_tokens: int) -> list[Rates]:
        return [self.base, *(rates for start, rates in self.tiers if prompt_tokens > start)]

    def _dearest(self, prompt_tokens: int) -> tuple[Fraction, Fraction]:
        # The gateway never asks for fast mode or the one-hour cache, but a workspace can make every call US-only.
        reached = self._reached(prompt_tokens)
        prompt = max(max(rates.input, rates.cache_read, rates.cache_write) for rates in reached)
        return prompt * _US_ONLY, max(rates.output for rates in reached) * _US_ONLY


def price_of(model: str, overrides: Mapping[str, Any]) -> Price | None:
    """The user's price, else the shipped one. Only a snapshot's date is ignored: a similar name is another model."""
    family = _SNAPSHOT.sub("", model)
    own = overrides.get(model, overrides.get(family))
    if own is not None:
        cache = (getattr(own, name, None) for name in ("cache_read", "cache_write", "cache_write_1h"))
        return Price(_rates(own.input, own.output, *cache))
    if family in _RECENT:
        return Price(_rates(*_RECENT[family]))
    return _published(family, datetime.now(UTC).date())


@lru_cache(maxsize=256)
def _rates(
    prompt: Decimal,
    output: Decimal,
    read: Decimal | None = None,
    write: Decimal | None = None,
    write_1h: Decimal | None = None,
) -> Rates:
    """From USD per million tokens. A missing cache rate gets no discount, and Anthropic's usual surcharge."""
    per_million = (
        prompt,
        output,
        prompt if read is None else read,
        Fraction(prompt) * 5 / 4 if write is None else write,
        prompt * 2 if write_1h is None else write_1h,
    )
    return Rates(*(Fraction(rate) * DOLLAR / 1_000_000 for rate in per_million))


@lru_cache(maxsize=256)
def _published(family: str, day: date) -> Price | None:
    # The bundled data is read directly, since the library's own look-up matches by prefix.
    from genai_prices.data import providers
    from genai_prices.types import TieredPrices

    models = next(provider.models for provider in providers if provider.id == "anthropic")
    model = next((model for model in models if _SNAPSHOT.sub("", model.id) == family), None)
    if model is None:
        return None
    prices = model.get_prices(datetime.combine(day, time(), UTC))
    columns = [getattr(prices, f"{name}_mtok", None) for name in Rates.__struct_fields__]

    def rate(column: Any, above: int) -> Any:
        if not isinstance(column, TieredPrices):
            return column
        return next((tier.price for tier in reversed(column.tiers) if tier.start <= above), column.base)

    def rates(above: int) -> Rates:
        return _rates(*(rate(column, above) for column in columns))

    starts = {tier.start for column in columns if isinstance(column, TieredPrices) for tier in column.tiers}
    return Price(rates(0), tuple((start, rates(start)) for start in sorted(starts)))
