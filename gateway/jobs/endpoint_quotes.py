"""What a call through the model endpoint may cost."""

from __future__ import annotations

from msgspec.structs import replace

from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.frame import Frame
from isthmus.gateway.jobs.limits import limits
from isthmus.gateway.jobs.reservation import USEFUL_ANSWER, Quote
from isthmus.gateway.models.bounds import text_bound
from isthmus.gateway.models.calls import CallRequest
from isthmus.gateway.models.model import Tokens
from isthmus.gateway.models.price_list import price_of, unpriced
from isthmus.gateway.models.prices import FAST, Price
from isthmus.gateway.tasks.events import Usage

SHORT_ANSWER = 256
"""The least that a call is lowered to rather than refused. Most of an agent's calls need no more."""
AMPLE_ANSWER = 8192
REMEMBERED = 64


class CountWanted(Exception):
    """Only the process that serves a call has its prompt, and so can have it counted."""


async def _want_count() -> int | None:
    raise CountWanted


class Quotes:
    """Quotes one task's calls. What the provider reported of one prompt bounds the next, if that continues it."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._reported: dict[str, int] = {}

    def quote(self, request: CallRequest, guard_prompt: str) -> Quote:
        """Raises `Stopped` for a model with no price."""
        price = self._price(request, request.service_tier)
        if price is None:
            raise Stopped("error", unpriced(request.model, request.service_tier))
        price = replace(price, surcharge=price.surcharge * (FAST if request.fast else 1), hour_cache=request.hour_cache)
        bounds = [self._reported[digest] + more for digest, more in request.prefixes if digest in self._reported]
        bounds += [] if request.input_tokens is None else [request.input_tokens]
        what = "a model call"
        if not bounds:
            what += f" with {request.unbounded}, which only the context window bounds"
        return Quote(
            what=what,
            model=request.model,
            price=price,
            input_tokens=min(bounds) + text_bound(guard_prompt) if bounds else price.window,
            max_tokens=request.max_tokens,
            useful=max(self._least_answer(price), request.min_tokens),
            ample=AMPLE_ANSWER,
            recount=_want_count if request.countable else None,
        )

    def usage(self, request: CallRequest, quote: Quote, tokens: Tokens) -> Usage:
        """What a call cost. The provider may have served it in another tier than was asked for."""
        if request.prefixes:
            self._reported[request.prefixes[0][0]] = tokens.prompt
            if len(self._reported) > REMEMBERED:
                del self._reported[next(iter(self._reported))]
        price = self._price(request, tokens.service_tier) or quote.price
        assert price is not None, "it was quoted"
        return Usage(price.cost(tokens), tokens.prompt, tokens.output)

    def _least_answer(self, price: Price) -> int:
        """An agent cannot be made to ask again for an answer that was cut, so an approver is asked well before that."""
        if self._frame.policy.run.on_limit.value != "ask":
            return SHORT_ANSWER
        cap = min((limit.base for limit in limits(self._frame, "cost")), default=0)
        return max(USEFUL_ANSWER, min(AMPLE_ANSWER, price.affordable(0, cap // 2)))

    def _price(self, request: CallRequest, service_tier: str | None) -> Price | None:
        return price_of(request.model, self._frame.catalog.settings.prices, request.api, service_tier)
