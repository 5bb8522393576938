"""How much a model is shown. Sizes are bytes of UTF-8, which is how a call's tokens are bounded before it is made."""

from __future__ import annotations

from typing import Protocol, runtime_checkable

from msgspec import Struct

from isthmus.gateway.config.settings import Settings
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.models.prices import UNLIMITED, Price

MOST_HISTORY = 240_000
"""About the 60,000 tokens at which a conversation summarises by default."""
LEAST_HISTORY = 8_000
"""A low cap shrinks the history no further, or a summary would be written at every turn."""
PAGE = 24_000
LEAST_PAGE = 1_000
_LEAST_SHARE = 12_000
"""Tokens. Below this, a summary of a conversation saves too little to pay for itself."""
_SAMPLE = 10_000


@runtime_checkable
class PricedCard(Protocol):
    """The card of a model whose price and window may be known."""

    max_tokens: int

    def price(self, settings: Settings) -> Price | None: ...


class Room(Struct, frozen=True):
    """One task's allowances."""

    window: int
    """The tokens that a prompt may have, once the answer's are set aside."""
    history: int
    page: int

    @property
    def summary(self) -> int:
        return min(self.history // 4, 8_000)

    def each_of(self, results: int) -> int:
        """The results of one turn share three pages."""
        return min(self.page, 3 * self.page // results)


def room_for(job: Job, price: Price, max_tokens: int, fixed: int) -> Room:
    """`fixed` is the size of the system prompt and the tools. The history may take half of the cap, at the most."""
    window = window_of(price, max_tokens)
    free = max(window - fixed // 3, LEAST_PAGE)
    share = max(payable(job, price) // 2, LEAST_HISTORY)
    page = max(min(PAGE, free // 6, share // 2), LEAST_PAGE)
    if job.options.history is not None:
        # A conversation does its own summarising, and has counted four bytes to a token.
        return Room(window, 3 * free, page)
    return Room(window, min(MOST_HISTORY, free * 2 // 3, share), page)


def history_tokens(job: Job, card: object, sharers: int) -> int | None:
    """For one of the `sharers` cards in a conversation: half of its window, or its part of half of the cap."""
    if not (isinstance(card, PricedCard) and (price := card.price(job.info.catalog.settings))):
        return None
    share = max(payable(job, price) // (2 * sharers), _LEAST_SHARE)
    return min(window_of(price, card.max_tokens) // 2, share)


def window_of(price: Price, max_tokens: int) -> int:
    return price.window - min(max_tokens, price.window // 2)


def payable(job: Job, price: Price, *, firm: bool = False) -> int:
    """The prompt tokens that the run's limits allow in all. With `firm`, what is left of those nobody can raise."""
    cost = price.ceiling(_SAMPLE, 0)
    amounts = [UNLIMITED]
    for limit in (*job.meter.limits("cost"), *job.meter.limits("tokens")):
        amount = limit.left if firm else limit.base
        if firm and limit.negotiable:
            continue
        if limit.measure == "tokens":
            amounts.append(amount)
        elif cost:
            amounts.append(amount * _SAMPLE // cost)
    return min(amounts)


def size_of(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def start_of(text: str, size: int) -> str:
    return text[:size].encode(errors="replace")[:size].decode(errors="ignore")


def end_of(text: str, size: int) -> str:
    return start_of(text[: -size - 1 : -1], size)[::-1]
