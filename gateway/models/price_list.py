"""Finding a model's price: the operator's own, else a published one."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from msgspec.structs import astuple, replace

from isthmus.gateway.config.providers import Api
from isthmus.gateway.models.prices import LARGEST_WINDOW, REGIONAL, Price, Rates
from isthmus.gateway.money import DOLLAR

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_SNAPSHOT = re.compile(r"(-\d{8}|-\d{4}-\d\d-\d\d|@\d{8}|-latest)\Z")
_BEDROCK_ID = re.compile(r"(?:(?P<region>[a-z-]+)\.)?anthropic\.(?P<model>.+?)(?:-v\d+(?::\d+)?)?")
_NOT_BY_THE_TOKEN = re.compile(r"search|audio|realtime|image|tts|transcribe")
"""OpenAI's models that also bill for searches, sound or pictures."""

# USD per million tokens of input, output and cache reads, as of 2026-12-25, for models that genai-prices lacks.
# Their cache rates are unconfirmed, and follow those of the 5.5 models.
_RECENT = {
    "claude-opus-5-6": (Decimal(4), Decimal(20), Decimal("0.20")),
    "claude-sonnet-5-6": (Decimal(2), Decimal(10), Decimal("0.10")),
}
SURELY_PUBLISHED = frozenset({"claude-haiku-5-5"})
"""The starters' other models. Loading the library only to look for them would add a sixth to every start."""


def price_of(
    model: str, overrides: Mapping[str, Any], api: Api = "anthropic", service_tier: str | None = None
) -> Price | None:
    """Only a snapshot's date and a cloud's prefix are ignored: a similar name is another model."""
    if own := overrides.get(model) or overrides.get(_family(model)):
        price = _own(own, api) if service_tier in (None, "flex") else None
    elif api == "bedrock" and (cloud_id := _BEDROCK_ID.fullmatch(model)):
        price = price_of(cloud_id["model"], overrides, "foundry")
        price = price if price is None or cloud_id["region"] == "global" else _times(price, REGIONAL)
    elif _family(model) in _RECENT:
        price = Price(_rates("anthropic", *_RECENT[_family(model)]))
    else:
        price = _published(model, service_tier, datetime.now(UTC).date())
    # A workspace at Anthropic can make every call US-only.
    return replace(price, surcharge=REGIONAL) if price and api == "anthropic" else price


def is_priced(model: str, overrides: Mapping[str, Any], api: Api = "anthropic") -> bool:
    return model in SURELY_PUBLISHED or price_of(model, overrides, api) is not None


def unpriced(model: str, service_tier: str | None = None) -> str:
    if service_tier:
        return f'"{model}" has no price in the service_tier "{service_tier}", so its cost cannot be capped.'
    fix = "Check the spelling, or add it to `prices` in isthmus.yaml."
    return f'"{model}" has no price, so its cost cannot be capped. {fix}'


def published_models(vendor: str) -> list[str]:
    """The ids of one vendor's models that have a price."""
    names = [*(_RECENT if vendor == "anthropic" else ()), *_catalog(vendor)]
    return [name for name in names if price_of(name, {})]


def _family(model: str) -> str:
    return _SNAPSHOT.sub("", model)


def _own(own: Any, api: Api) -> Price:
    cache = (getattr(own, name, None) for name in ("cache_read", "cache_write", "cache_write_1h"))
    return Price(_rates(api, own.input, own.output, *cache), (), getattr(own, "context_window", None) or LARGEST_WINDOW)


def _times(price: Price, factor: Fraction) -> Price:
    def raised(rates: Rates) -> Rates:
        return Rates(*(rate * factor for rate in astuple(rates)))

    return replace(price, base=raised(price.base), tiers=tuple((start, raised(each)) for start, each in price.tiers))


@lru_cache(maxsize=256)
def _rates(
    vendor: str,
    prompt: Decimal,
    output: Decimal,
    read: Decimal | None = None,
    write: Decimal | None = None,
    write_1h: Decimal | None = None,
) -> Rates:
    """From USD per million tokens. A missing cache rate gets no discount, and the vendor's usual surcharge."""
    usual_write = Fraction(prompt) * (1 if vendor == "openai" else Fraction(5, 4))
    per_million = (
        prompt,
        output,
        prompt if read is None else read,
        usual_write if write is None else write,
        prompt * 2 if write_1h is None else write_1h,
    )
    return Rates(*(Fraction(rate) * DOLLAR / 1_000_000 for rate in per_million))


@lru_cache(maxsize=2)
def _catalog(vendor: str) -> dict[str, ModelInfo]:
    """The bundled data is read directly, since the library's own look-up also matches by prefix."""
    from genai_prices.data import providers
    from genai_prices.types import ClauseEquals, ClauseOr

    catalog = {}
    for model in next(provider.models for provider in providers if provider.id == vendor):
        if vendor == "anthropic":
            catalog[_family(model.id)] = model
        elif not _NOT_BY_THE_TOKEN.search(model.id):
            clauses = model.match.or_ if isinstance(model.match, ClauseOr) else [model.match]
            names = [model.id, *(clause.equals for clause in clauses if isinstance(clause, ClauseEquals))]
            catalog.update({name: model for name in names if not _NOT_BY_THE_TOKEN.search(name)})
    return catalog


@lru_cache(maxsize=256)
def _published(name: str, service_tier: str | None, day: date) -> Price | None:
    from genai_prices.types import TieredPrices

    vendor = "anthropic" if name.startswith("claude") else "openai"
    if (model := _catalog(vendor).get(name) or _catalog(vendor).get(_family(name))) is None:
        return None
    listed = {variant.when.get("service_tier") for variant in model.price_variants or ()}
    if service_tier not in (None, "flex", *listed):
        return None
    prices = model.get_prices(datetime.combine(day, time(), UTC), {"service_tier": service_tier or "default"})
    columns = [getattr(prices, f"{each}_mtok", None) for each in Rates.__struct_fields__]
    if None in columns[:2]:
        return None

    def rate(column: Any, above: int) -> Any:
        if not isinstance(column, TieredPrices):
            return column
        return next((tier.price for tier in reversed(column.tiers) if tier.start <= above), column.base)

    def rates(above: int) -> Rates:
        return _rates(vendor, *(rate(column, above) for column in columns))

    starts = {tier.start for column in columns if isinstance(column, TieredPrices) for tier in column.tiers}
    tiers = tuple((start, rates(start)) for start in sorted(starts))
    return Price(rates(0), tiers, model.context_window or LARGEST_WINDOW)
