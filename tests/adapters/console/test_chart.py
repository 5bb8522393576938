import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isthmus.adapters.console.chart import Series, chart_of


def test_bars_stack_from_the_bottom_against_round_numbers():
    chart = chart_of([Series("a", "c0", [10, 0]), Series("b", "c1", [25, 20])], 2)
    assert chart.lines == [(100, 0), (75, 10), (50, 20), (25, 30), (0, 40)]
    assert [(block.series.name, block.column, block.y, block.height) for block in chart.blocks] == [
        ("a", 0, 75, 25),
        ("b", 0, 12.5, 62.5),
        ("b", 1, 50, 50),
    ]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.lists(st.integers(0, 10**15), min_size=7, max_size=7), max_size=7))
def test_every_block_is_inside_the_chart_and_to_its_scale(amounts):
    chart = chart_of([Series("s", "c0", each) for each in amounts], 7)
    assert 2 <= len(chart.lines) <= 5
    for block in chart.blocks:
        assert block.y > -1e-9 and 0 < block.x < 100 - block.width
        assert block.height / 100 * chart.lines[-1][1] == pytest.approx(block.series.amounts[block.column])
