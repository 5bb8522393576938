"""The geometry of a stacked bar chart, in percentages, so that it stretches while its labels keep their size."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

GRID_LINES = 4


@dataclass(frozen=True)
class Series:
    """One colour of the chart, with its amount in each column."""

    name: str
    colour: str
    amounts: Sequence[int]
    """One for each column."""


@dataclass(frozen=True)
class Block:
    """One rectangle of a bar."""

    series: Series
    column: int
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Chart:
    """All that the template draws."""

    blocks: list[Block]
    lines: list[tuple[float, int]]
    """Each grid line's place and amount."""
    labels: list[tuple[float, int]]
    """The place and number of each column that is labelled."""


def chart_of(series: Sequence[Series], columns: int) -> Chart:
    highest = max(sum(each.amounts[column] for each in series) for column in range(columns))
    step = next(step for power in count() for digit in (1, 2, 5) if (step := digit * 10**power) * GRID_LINES >= highest)
    top, slot = max(-(-highest // step), 1) * step, 100 / columns
    blocks = []
    for column in range(columns):
        y = 100.0
        for each in series:
            if height := each.amounts[column] / top * 100:
                y -= height
                blocks.append(Block(each, column, (column + 0.15) * slot, y, 0.7 * slot, height))
    return Chart(
        blocks,
        [(100 - amount / top * 100, amount) for amount in range(0, top + 1, step)],
        [((column + 0.5) * slot, column) for column in range(columns - 1, -1, -(columns // 4 + 1))],
    )
