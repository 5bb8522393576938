"""Spend as a spreadsheet."""

from collections.abc import Iterable, Sequence

from isthmus.gateway.money import usd
from isthmus.gateway.policy.spend import Spend, totals
from isthmus.gateway.spreadsheet import csv_row, name_cell

_FIGURES = ("calls", "input_tokens", "output_tokens", "cost_usd", "presumed_usd", "unmetered")


def spend_csv(rows: Iterable[Spend], by: Sequence[str]) -> bytes:
    """A heading, and a row for each group. There is no row of totals, so that a column can be summed."""
    lines = [csv_row((*by, *_FIGURES))]
    for key, usage in totals(rows, by).items():
        names = [value if dimension == "day" else name_cell(value) for dimension, value in zip(by, key, strict=True)]
        counts = (usage.turns, usage.input_tokens, usage.output_tokens)
        amounts = (f"{usd(usage.cost):.9f}", f"{usd(usage.presumed):.9f}")
        lines.append(csv_row((*names, *counts, *amounts, str(usage.unmetered).lower())))
    return b"".join(lines)
