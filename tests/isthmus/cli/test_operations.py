"""What the operations commands tell somebody who reads them at a terminal."""

import pytest

from tests.support.conversations import INJECTION, fixed, talk
from tests.support.homes import isthmus, python_card, write_home


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Two results wait for a sign-off, and the later run has read flagged text."""
    cards = {"writer": fixed("Buy.\nAt \u200b10."), "signed": talk("writer", max_turns=1, sign_off=True)}
    home = write_home(tmp_path_factory.mktemp("home"), cards, {"lenient": {"guard": {"injection": "flag"}}})
    assert [isthmus(home, "run", "signed", message).returncode for message in ("Well?", INJECTION)] == [3, 3]
    return home


def test_a_sign_off_is_listed_as_lines_and_a_tainted_run_is_pointed_out(home):
    _, clean, tainted = isthmus(home, "approvals", "list").stdout.split("Sign off the result of signed")
    assert "  | Buy.\n  | At \\u200b10.\n" in clean
    assert ["may have steered" in request for request in (clean, tainted)] == [False, True]


def test_a_request_that_its_reader_may_not_approve_says_so(tmp_path):
    write_home(tmp_path, {"echo": python_card("echo")}, {"own": {"approval": {"when": "always", "self": False}}})
    assert isthmus(tmp_path, "run", "echo", "Pay").returncode == 3
    assert "somebody else must approve it" in isthmus(tmp_path, "approvals", "list").stdout


def test_a_list_that_is_cut_short_says_so(home):
    listed = isthmus(home, "tasks", "list", "--limit", "1")
    assert (len(listed.stdout.splitlines()), "Raise --limit" in listed.stderr) == (2, True)


def test_days_in_the_wrong_order_are_not_reported_as_no_spend(home):
    done = isthmus(home, "spend", "--since", "2026-02-01", "--until", "2026-01-01")
    assert (done.returncode, done.stdout, "later than --until" in done.stderr) == (2, "", True)
