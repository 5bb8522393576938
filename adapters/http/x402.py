"""The messages of x402 version 2, and how HTTP and MCP carry them. None of this needs the extra `chain`."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from isthmus.gateway.agents.credential import CardWithCredential
from isthmus.gateway.agents.payment import HASH
from isthmus.gateway.config.chain import ADDRESS
from isthmus.gateway.errors import Invalid, Stopped
from isthmus.gateway.json import Json, encode, loads
from isthmus.gateway.phrases import counted

VERSION = 2
DEMAND_HEADER = "payment-required"
PAYMENT_HEADER = "payment-signature"
SETTLEMENT_HEADER = "payment-response"
PAYMENT_META = "x402/payment"
SETTLEMENT_META = "x402/payment-response"

_DEPTH = 32
_MOST_OFFERS = 50
_LONGEST_QUOTE = 200

Address = Annotated[str, Meta(pattern=rf"^{ADDRESS}\Z")]


def to_header(message: Json) -> str:
    return base64.b64encode(encode(message)).decode()


def from_header(value: str | None) -> Json:
    """None if there is none, or it cannot be read."""
    with suppress(ValueError, Invalid):
        return loads(base64.b64decode(value or ""), _DEPTH)
    return None


def payment_in(headers: Mapping[str, str]) -> Json:
    """One that cannot be read is kept as its text, so that its sender is told that it will not do."""
    value = headers.get(PAYMENT_HEADER)
    return from_header(value) or value


class Offer(Struct, frozen=True, rename="camel"):
    """One way to pay that a seller accepts. Only an EVM chain's fits this."""

    scheme: str
    network: Annotated[str, Meta(pattern=r"^eip155:[0-9]{1,18}\Z")]
    amount: Annotated[str, Meta(pattern=r"^[1-9][0-9]{0,59}\Z")]
    asset: Address
    pay_to: Address
    max_timeout_seconds: Annotated[int, Meta(gt=0)]
    extra: dict[str, Json] | None = None

    def __str__(self) -> str:
        return f"{counted(int(self.amount), 'unit')} of the token {self.asset} on {self.network}"


def is_demand(value: Json) -> bool:
    return isinstance(value, dict) and "x402Version" in value and isinstance(value.get("accepts"), list)


class Demand(Stopped):
    """A remote wants to be paid before it acts. Unless somebody pays, this ends the task."""

    def __init__(self, card: CardWithCredential, stated: Json, *, in_band: bool = False) -> None:
        """`stated` is in the remote's own words. `in_band` says that it came as an MCP result, not as a 402."""
        self.stated: dict[str, Json] = stated if is_demand(stated) and stated["x402Version"] == VERSION else {}
        self.in_band = in_band
        self.offers: dict[int, Offer] = {}
        """By their places in `accepts`."""
        for place, offer in enumerate(self.stated.get("accepts", ())[:_MOST_OFFERS]):
            with suppress(msgspec.ValidationError):
                self.offers[place] = msgspec.convert(offer, Offer)
        error = self.stated.get("error")
        self.remark = f" It says: {error[:_LONGEST_QUOTE].rstrip('.')}." if isinstance(error, str) and error else ""
        super().__init__("denied", f'"{card.name}" asks to be paid{self._terms(card)}')

    @property
    def prices(self) -> str:
        return ", or ".join(map(str, list(self.offers.values())[:3]))

    def _terms(self, card: CardWithCredential) -> str:
        if not self.offers:
            return f", and not by x402 version {VERSION} on an EVM chain, which is all that the gateway knows."
        if card.pay:
            return f" {self.prices} for a request that is not a message or a call. Only those are paid for."
        if card.url is None:
            return f' {self.prices}. Only a server that is reached by "url" can be paid.'
        keys = '"pay: {max_usd, network, wallet_key_env}"'
        return f" {self.prices}.{self.remark} To pay it, set {keys} in {card.file}."


@dataclass
class Payment:
    """A signed payment on its way to a remote, and what the remote has said of it."""

    signed: dict[str, Json]
    in_band: bool
    transaction: str | None = None

    @property
    def headers(self) -> dict[str, str]:
        return {} if self.in_band else {PAYMENT_HEADER: to_header(self.signed)}

    @property
    def meta(self) -> dict[str, Json]:
        return {PAYMENT_META: self.signed} if self.in_band else {}

    def note(self, settlement: Json) -> None:
        if isinstance(settlement, dict) and settlement.get("success") is True:
            transaction = settlement.get("transaction")
            if isinstance(transaction, str) and re.fullmatch(HASH, transaction):
                self.transaction = transaction
