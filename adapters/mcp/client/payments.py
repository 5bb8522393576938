"""A server's demand for payment, when it comes as a tool's result."""

from contextlib import suppress

from isthmus.adapters.http.x402 import Demand, is_demand
from isthmus.adapters.mcp.client.card import McpCard
from isthmus.adapters.mcp.client.outcomes import Asking, NeedsPayment, Result
from isthmus.gateway.errors import Invalid
from isthmus.gateway.json import loads
from isthmus.gateway.tasks.parts import data_of

_LONGEST_DEMAND = 32 * 1024
_DEPTH = 32


def unless_demand(card: McpCard, outcome: Result | Asking) -> Result | Asking:
    """Raises `NeedsPayment` for an error that holds a demand, as its data or else as its text."""
    if isinstance(outcome, Asking) or outcome.error is None:
        return outcome
    stated = data_of(outcome.parts)
    if not is_demand(stated) and len(outcome.error) <= _LONGEST_DEMAND:
        with suppress(Invalid):
            stated = loads(outcome.error.encode(errors="replace"), _DEPTH)
    if is_demand(stated):
        raise NeedsPayment(Demand(card, stated, in_band=True))
    return outcome
