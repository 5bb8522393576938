"""Money is counted in whole billionths of a dollar, so that sums are exact."""

from collections.abc import Mapping
from decimal import ROUND_FLOOR, Decimal
from typing import Any

DOLLAR = 10**9


def from_usd(amount: Decimal | float | int) -> int:
    """Rounds down, which is the safe way for a limit."""
    return int((Decimal(str(amount)) * DOLLAR).to_integral_value(ROUND_FLOOR))


def usd(amount: int) -> float:
    """For showing in JSON only."""
    return amount / DOLLAR


def dollars(amount: int) -> str:
    """`$0.50`, `$0.0123`: at least cents, and enough digits that a small amount does not read as nothing."""
    places = 4 if amount == 0 or abs(amount) >= DOLLAR // 1000 else 9
    whole, _, fraction = f"{Decimal(amount) / DOLLAR:,.{places}f}".partition(".")
    return f"${whole}.{fraction.rstrip('0').ljust(2, '0')}"


def caveats(presumed: int, unmetered: bool) -> str:
    """What must be said beside a cost that is not all known, or nothing."""
    said = [f"{dollars(presumed)} presumed"] * bool(presumed) + ["plus unmetered spend"] * unmetered
    return f" ({', '.join(said)})" if said else ""


def cost_written(shown: Mapping[str, Any] | None) -> str:
    """For people, from a `usage` as the protocols show it."""
    shown = shown or {}
    presumed = from_usd(shown.get("presumed_usd", 0))
    return dollars(from_usd(shown.get("cost_usd", 0))) + caveats(presumed, bool(shown.get("unmetered")))
