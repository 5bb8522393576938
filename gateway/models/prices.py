"""What a model call costs, and the most that it can cost."""

from __future__ import annotations

from fractions import Fraction
from math import ceil

from msgspec import Struct

from isthmus.gateway.models.model import Tokens

UNLIMITED = 2**62
"""What `affordable` answers when output is free."""

REGIONAL = Fraction(11, 10)
"""What Claude costs where it is kept to one region."""
FAST = 2
LARGEST_WINDOW = 1_100_000
"""Tokens. It stands for the context window of a model whose own is not known."""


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
    window: int = LARGEST_WINDOW
    surcharge: Fraction = Fraction(1)
    """The most by which a call's rates may turn out to be multiplied."""
    hour_cache: bool = False
    """Whether the call may write to the one-hour cache."""

    def cost(self, tokens: Tokens) -> int:
        rates = self._reached(tokens.prompt)[-1]
        total = (
            tokens.input * rates.input
            + tokens.output * rates.output
            + tokens.cache_read * rates.cache_read
            + tokens.cache_write * rates.cache_write
            + tokens.cache_write_1h * rates.cache_write_1h
        )
        return ceil(total * (REGIONAL if tokens.us_only else 1) * (FAST if tokens.fast else 1))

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
        reached = self._reached(prompt_tokens)
        prompt = max(
            max(rates.input, rates.cache_read, rates.cache_write, rates.cache_write_1h if self.hour_cache else 0)
            for rates in reached
        )
        return prompt * self.surcharge, max(rates.output for rates in reached) * self.surcharge
