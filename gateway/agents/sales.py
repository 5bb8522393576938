"""A payment that a caller offers for a task, and what the core needs in order to take it."""

from typing import Literal, Protocol

from msgspec import Struct

from isthmus.gateway.agents.card import Card
from isthmus.gateway.errors import PaymentRequired
from isthmus.gateway.identity.callers import LOCAL, Caller
from isthmus.gateway.json import Json

SALE = "~sale"
"""The step that holds a root's `Sale`. It is stored together with the task."""
COLLECTING = "~collecting"
"""The step that says that the money may have moved."""
SETTLED = "~settled"
"""The step that holds the `Settlement` with which collecting ended."""


class Sale(Struct, frozen=True, kw_only=True):
    """A payment that has been verified, and can be collected."""

    price: int
    network: str
    asset: str
    payer: str
    nonce: str
    """In small letters, as the addresses are, so that one payment has one spelling."""
    request: Json
    """What the facilitator is sent."""

    @property
    def detail(self) -> dict[str, Json]:
        """For the audit trail: enough to find the payment on the chain."""
        return {key: getattr(self, key) for key in ("price", "network", "asset", "payer", "nonce")}


class Settlement(Struct, frozen=True):
    """What came of one attempt to collect."""

    outcome: Literal["paid", "used", "unfunded", "refused", "unsent", "unconfirmed", "unknown"]
    """`used`: the chain has seen this payment before. `unsent`: the facilitator was not reached. `unconfirmed`: it
    reports a failure, which does not rule out a transaction under way.
    """
    cause: str = ""
    transaction: str | None = None


class Facilitator(Protocol):
    """Checks and collects the payments for a card that has `sell`."""

    async def demand(self, card: Card, why: str = "") -> PaymentRequired:
        """The refusal that tells a caller how to pay. Raises `Unavailable`."""

    async def verify(self, card: Card, payment: Json) -> Sale:
        """Moves no money. Raises `PaymentRequired` or `Unavailable`."""

    async def settle(self, card: Card, sale: Sale, *, again: bool) -> Settlement:
        """`again` says that an earlier attempt may have succeeded."""


def must_pay(card: Card, caller: Caller) -> bool:
    return card.sell is not None and caller.name != LOCAL
