import pytest

from isthmus.gateway.phrases import counted


@pytest.mark.parametrize(
    ("count", "text"),
    [(0, "0 days"), (1, "1 day"), (1.0, "1 day"), (0.5, "0.5 days"), (30.0, "30 days"), (1200, "1,200 days")],
)
def test_only_a_count_of_one_is_singular(count, text):
    assert counted(count, "day") == text


def test_an_irregular_plural_is_given():
    assert [counted(count, "policy", "policies") for count in (0, 1, 2)] == ["0 policies", "1 policy", "2 policies"]


def test_a_large_count_keeps_every_digit():
    assert counted(10**18 + 1, "unit") == "1,000,000,000,000,000,001 units"
