"""What every protocol decodes a send into."""

import math

from msgspec import Struct

from isthmus.gateway.errors import Invalid
from isthmus.gateway.json import Json
from isthmus.gateway.money import from_usd
from isthmus.gateway.tasks.parts import Message


class Request(Struct, frozen=True, kw_only=True):
    """A message, and the agent or task that it is for."""

    agent: str | None
    """None only for a message to a task that exists, sent where no agent is named."""
    message: Message
    task_id: str | None = None
    """A task that waits for this message."""
    alias: str | None = None
    """An id of the client's choosing: the task to answer if it exists, else the new task's other name."""
    anywhere: bool = False
    """The request came to the gateway as a whole, so `agent` only says where a new task goes."""
    context_id: str | None = None
    max_cost_usd: Json = None
    """As it came off the wire."""
    deduplicate: bool = False
    """The client chose the message's id, so the same message again is a retry."""
    trace: str | None = None
    via: str = ""
    """The protocol, for the audit trail."""
    by: str | None = None
    """An admin who replies for the caller."""
    once: str | None = None
    """Names one filling-in of a form. However often and wherever the same words come under it, they act once."""
    question_id: str | None = None
    """What a reply was written for: that question, or if empty a working task. None takes whichever there is."""
    payment: Json = None
    """An x402 payment, as it came off the wire."""


def own_cap(amount: Json) -> int | None:
    if amount is None:
        return None
    if isinstance(amount, bool) or not isinstance(amount, int | float) or amount < 0 or amount != amount:
        raise Invalid('"max_cost_usd" must be a number of dollars, zero or more.')
    return None if amount == math.inf or amount > 10**9 else from_usd(amount)
