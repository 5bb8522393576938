"""Commands write a count of one with a singular noun."""

import pytest

from tests.support.homes import isthmus, python_card, write_home


@pytest.mark.parametrize(("count", "holds"), [(1, "1 card, 1 policy."), (2, "2 cards, 2 policies.")])
def test_check_counts_the_cards_and_policies(tmp_path, count, holds):
    cards = {f"echo-{number}": python_card("echo") for number in range(count)}
    policies = {name: {"match": {"agents": [name]}, "run": {"max_turns": 3}} for name in cards}
    assert isthmus(write_home(tmp_path, cards, policies), "check").stdout == f"{tmp_path} is fine: {holds}\n"


def test_audit_verify_counts_one_record(tmp_path):
    home = write_home(tmp_path)
    isthmus(home, "token", "create", "me")
    assert isthmus(home, "audit", "verify").stdout.startswith("The chain holds: 1 record.\n")
