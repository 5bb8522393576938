"""Paying a remote for one request: within every limit, and never twice.

A payment is a signed transfer that can be cashed once. It is stored before it is sent, and whatever happens after, the
request is only ever sent with that same one. Its holder can cash it whatever they say, so it always counts as spent.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from isthmus.adapters.chain.library import Wallet, asset_of
from isthmus.adapters.http.x402 import VERSION, Demand, Offer, Payment
from isthmus.gateway.agents.credential import CardWithCredential
from isthmus.gateway.agents.payment import Asset, Pay
from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.reservation import Quote
from isthmus.gateway.json import Json
from isthmus.gateway.money import dollars, from_usd
from isthmus.gateway.policy.ledger import Charge
from isthmus.gateway.tasks.events import Approval, Decision, Usage
from isthmus.gateway.tasks.parts import Data, new_id

T = TypeVar("T")
Send = Callable[[Payment | None], Awaitable[T]]
"""Makes the request, with the payment if there is one. Raises `Demand` if the remote wants one."""

_PAYMENT = "~payment:"
_APPROVAL = "~payment-approval:"


class Signed(Struct, frozen=True):
    """What is stored of a payment."""

    payment: dict[str, Json]
    in_band: bool
    charge: Charge
    detail: dict[str, Json]
    """For the audit trail."""


async def paying_if_asked(job: Job, card: CardWithCredential, key: str, send: Send[T]) -> T:
    """`key` names the request within its task."""
    if card.pay is None:
        return await send(None)
    return await _Purchase(job, card, card.pay, key).make(send)


def has_paid(job: Job, key: str) -> bool:
    return job.steps.has(_PAYMENT + key)


class _Purchase:
    """One request of one task, and its payment."""

    def __init__(self, job: Job, card: CardWithCredential, pay: Pay, key: str) -> None:
        self._job = job
        self._card = card
        self._pay = pay
        self._key = key

    async def make(self, send: Send[T]) -> T:
        if signed := self._job.steps.recall(_PAYMENT + self._key, Signed):
            return await self._send_again(signed, send)
        self._stop_if_refused()
        try:
            return await send(None)
        except Demand as demand:
            asked = demand
        return await self._pay_for(asked, send)

    async def _pay_for(self, demand: Demand, send: Send[T]) -> T:
        job, card = self._job, self._card
        asset = await asset_of(card, self._pay)
        place, offer = self._cheapest(demand, asset)
        price = asset.worth(int(offer.amount))
        self._check_maximum(price)
        wallet = Wallet(card, self._pay)
        detail = {"pay_to": offer.pay_to, "network": offer.network, "asset": asset.address, "units": offer.amount}
        what = f'paying {dollars(price)} to {offer.pay_to} for "{job.info.task.agent}"'
        await self._await_approval(what, price, detail)
        async with job.meter.paying(Quote(what=what, fixed=price)) as reservation:
            with reservation.released_on_error():
                transfer = await wallet.sign(asset, offer)
            payment = Payment(_payload(demand, place, transfer), demand.in_band)
            detail |= {"payer": transfer["authorization"]["from"], "nonce": transfer["authorization"]["nonce"]}
            job.steps.record(_PAYMENT + self._key, Signed(payment.signed, payment.in_band, reservation.charge, detail))
            try:
                await job.steps.flush()
                return await self._send(payment, send)
            finally:
                transaction = payment.transaction
                reservation.settle(Usage(price), presumed=transaction is None, transaction=transaction, **detail)

    async def _send_again(self, signed: Signed, send: Send[T]) -> T:
        """The run was interrupted with the payment under way, and was charged for it then."""
        payment = Payment(signed.payment, signed.in_band)
        try:
            return await self._send(payment, send)
        finally:
            if payment.transaction:
                self._job.meter.confirm(replace(signed.charge, transaction=payment.transaction), **signed.detail)

    async def _send(self, payment: Payment, send: Send[T]) -> T:
        try:
            return await send(payment)
        except Demand as again:
            text = f'"{self._card.name}" was sent a payment, and asks for another.{again.remark} No other was made.'
            raise Stopped("error", f"{text} The first counts as spent, since it may be cashed.", ran=True) from None

    def _cheapest(self, demand: Demand, asset: Asset) -> tuple[int, Offer]:
        wanted = ("exact", self._pay.network, asset.address.lower(), "eip3009")

        def fits(offer: Offer) -> bool:
            method = (offer.extra or {}).get("assetTransferMethod", "eip3009")
            return (offer.scheme, offer.network, offer.asset.lower(), method) == wanted

        if fitting := [(place, offer) for place, offer in demand.offers.items() if fits(offer)]:
            return min(fitting, key=lambda each: int(each[1].amount))
        if not demand.offers:
            raise demand
        ours = f"an exact amount of {asset.address} on {self._pay.network}, by EIP-3009"
        text = f'"{self._card.name}" asks to be paid {demand.prices}. {self._card.file} pays only {ours}.'
        raise Stopped("denied", f"{text} Nothing was paid.")

    @property
    def _paid(self) -> int:
        """For the task's earlier requests."""
        steps = self._job.steps
        return sum(steps.recall(key, Signed).charge.amount for key in steps.stored if key.startswith(_PAYMENT))

    def _check_maximum(self, price: int) -> None:
        most, paid = from_usd(self._pay.max_usd), self._paid
        if paid + price > most:
            asks = f"{dollars(price)} more, after {dollars(paid)}" if paid else dollars(price)
            limit = f'a task may pay {dollars(most)} ("pay.max_usd" in {self._card.file})'
            raise Stopped("cost_cap", f'"{self._card.name}" asks for {asks}, and {limit}. That was not paid.')

    async def _await_approval(self, what: str, price: int, detail: dict[str, Json]) -> None:
        """An approval is for one amount and one payee. If the remote then names others, it is asked for again.

        The task starts again once it is decided, so a refusal has ended it before it gets here.
        """
        job, free = self._job, self._pay.approve_above_usd
        if free is None or self._paid + price <= from_usd(free):
            return
        reason = f'Paused before {what}, which needs approval ("pay.approve_above_usd" in {self._card.file}).'
        parts = (Data({"price": dollars(price), **detail}),)
        approval = Approval(new_id(), "call", job.info.task.agent, reason, parts, job.info.policy.approvers)
        await job.dialog.approve(f"{_APPROVAL}{self._key}:{price}:{detail['pay_to']}", approval)

    def _stop_if_refused(self) -> None:
        """A refusal stands. The remote is not asked again, since it could name a price that needs no approval."""
        steps = self._job.steps
        for key in [key for key in steps.stored if key.startswith(_APPROVAL)]:
            decision: Decision = steps.recall(key, Decision)
            if not decision.approved:
                agent = self._job.info.task.agent
                raise Stopped("denied", f'The payment for "{agent}" was not approved: {decision.refusal}')


def _payload(demand: Demand, place: int, transfer: dict[str, Json]) -> dict[str, Json]:
    """The seller knows its offer by its own words, which are given back and not signed."""
    echoed = {key: demand.stated[key] for key in ("resource", "extensions") if demand.stated.get(key)}
    return {"x402Version": VERSION, "accepted": demand.stated["accepts"][place], "payload": transfer, **echoed}
