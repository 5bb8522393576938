"""Asking for payments, and having the facilitator that a card names verify and settle them. There is no default one."""

from __future__ import annotations

import re
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from isthmus.adapters.chain.library import asset_of
from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.x402 import VERSION, Address, Offer
from isthmus.gateway.agents.card import Card
from isthmus.gateway.agents.payment import HASH, VALID_SECONDS, Sell
from isthmus.gateway.agents.sales import Sale, Settlement
from isthmus.gateway.errors import PaymentRequired, Stopped, Unavailable
from isthmus.gateway.json import Json, encode
from isthmus.gateway.money import from_usd

T = TypeVar("T")

_SECONDS = {"verify": 30, "settle": 120}
_LONGEST_ANSWER = 64 * 1024
_UNDECIDED = ("settlement_pending", "unexpected_settle_error")

_Digits = Annotated[str, Meta(pattern=r"^[0-9]{1,78}\Z")]


class _Authorization(Struct, rename="camel"):
    """EIP-3009's `TransferWithAuthorization`."""

    payer: Address = field(name="from")
    to: Address
    value: _Digits
    valid_after: _Digits
    valid_before: _Digits
    nonce: Annotated[str, Meta(pattern=rf"^{HASH}\Z")]


class _Transfer(Struct):
    """Nothing else of a payment is passed on, so the nonce that is reserved is the one that is spent."""

    authorization: _Authorization
    signature: Annotated[str, Meta(max_length=20_000, pattern=r"^0x[0-9a-fA-F]+\Z")]


class _Payment(Struct, rename="camel"):
    x402_version: Literal[2]
    payload: _Transfer


class _Verdict(Struct, rename="camel"):
    is_valid: bool
    invalid_reason: str | None = None


class _Receipt(Struct, rename="camel"):
    success: bool
    error_reason: str | None = None
    transaction: str | None = None


class HttpFacilitator:
    """The `Facilitator` at each card's `facilitator_url`."""

    def __init__(self, outbound: Outbound) -> None:
        self._outbound = outbound

    async def demand(self, card: Card, why: str = "") -> PaymentRequired:
        text = f'{why} "{card.name}" costs {_sell(card).terms}.'.lstrip()
        accepts = [msgspec.to_builtins(await _offer(card))]
        return PaymentRequired(text, {"x402Version": VERSION, "error": text, "accepts": accepts})

    async def verify(self, card: Card, payment: Json) -> Sale:
        offer = await _offer(card)
        try:
            transfer = msgspec.convert(payment, _Payment).payload
        except msgspec.ValidationError:
            raise await self.demand(card, f"That is not an EIP-3009 payment of x402 version {VERSION}.") from None
        signed = transfer.authorization
        if (signed.to.lower(), int(signed.value)) != (offer.pay_to.lower(), int(offer.amount)):
            raise await self.demand(card, "That payment is for another amount or payee.")
        payload = {"x402Version": VERSION, "accepted": offer, "payload": transfer}
        request = msgspec.to_builtins({"x402Version": VERSION, "paymentPayload": payload, "paymentRequirements": offer})
        try:
            verdict = await self._ask(card, "verify", request, _Verdict)
        except HttpError as error:
            raise Unavailable(f"The payment could not be checked, and was not taken. {_down(card, error)}") from None
        if not verdict.is_valid:
            raise await self.demand(card, f"That payment is not valid ({_code(verdict.invalid_reason)}).")
        return Sale(
            price=from_usd(_sell(card).price_usd),
            network=offer.network,
            asset=offer.asset.lower(),
            payer=signed.payer.lower(),
            nonce=signed.nonce.lower(),
            request=request,
        )

    async def settle(self, card: Card, sale: Sale, *, again: bool) -> Settlement:
        try:
            receipt = await self._ask(card, "settle", sale.request, _Receipt)
            if receipt.success:
                transaction = receipt.transaction or ""
                return Settlement("paid", transaction=transaction if re.fullmatch(HASH, transaction) else None)
            refusal = _refusal(receipt.error_reason)
            if refusal.outcome != "refused":
                return refusal
            if not again:
                return Settlement("unconfirmed", refusal.cause) if _may_be_under_way(receipt) else refusal
            # A second settlement may be reported only as a failed transaction. Verifying says why it failed.
            verdict = await self._ask(card, "verify", sale.request, _Verdict)
        except HttpError as error:
            return Settlement("unsent" if error.unsent else "unknown", _down(card, error))
        return Settlement("unconfirmed", refusal.cause) if verdict.is_valid else _refusal(verdict.invalid_reason)

    async def _ask(self, card: Card, action: str, request: Json, shape: type[T]) -> T:
        """Facilitators send their verdicts with various statuses. Raises `HttpError` for an answer that is none."""
        async with self._outbound.request(
            "POST",
            f"{_sell(card).facilitator_url.rstrip('/')}/{action}",
            {"Content-Type": "application/json"},
            encode(request),
            guarded=False,
            max_bytes=_LONGEST_ANSWER,
            idle_seconds=_SECONDS[action],
            total_seconds=_SECONDS[action],
        ) as response:
            body = await response.read()
        try:
            return msgspec.json.decode(body, type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError):
            text = f"It answered with HTTP {response.status}, and no verdict."
            raise HttpError(text, unsent=300 <= response.status < 500) from None


def _sell(card: Card) -> Sell:
    assert card.sell is not None
    return card.sell


async def _offer(card: Card) -> Offer:
    sell = _sell(card)
    try:
        asset = await asset_of(card, sell)
    except Stopped as lack:
        raise Unavailable(str(lack)) from None
    domain = {"name": asset.name, "version": asset.version}
    amount = str(asset.units(sell.price_usd))
    return Offer("exact", sell.network, amount, asset.address, sell.pay_to, VALID_SECONDS, domain)


def _down(card: Card, error: HttpError) -> str:
    return f'The facilitator of "{card.name}" is not available. {error}'


def _may_be_under_way(receipt: _Receipt) -> bool:
    """This is all that a facilitator says when its node took the transaction and then did not answer."""
    return _code(receipt.error_reason).endswith("transaction_failed") and not receipt.transaction


def _refusal(reason: str | None) -> Settlement:
    code = _code(reason)
    cause = f"The facilitator answered {code}."
    if code in _UNDECIDED:
        return Settlement("unknown", cause)
    if code.endswith("nonce_already_used"):
        return Settlement("used", cause)
    return Settlement("unfunded" if "insufficient" in code else "refused", cause)


def _code(reason: str | None) -> str:
    """Free text is not passed on: it may quote the address of the facilitator's node, which holds a key."""
    return reason if reason and re.fullmatch(r"\w{1,100}", reason, re.ASCII) else "no known reason"
