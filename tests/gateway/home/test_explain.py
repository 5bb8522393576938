import pytest

from isthmus.gateway.errors import UnknownAgent
from isthmus.gateway.home.explain import explain
from isthmus.gateway.identity.callers import Caller
from tests.support.home_files import loaded

INTERNS = """\
match: {groups: interns}
allow: {callers: ci}
run: {max_turns: 3}
budgets:
  - {per: caller, period: day, max_cost_usd: 2}
  - {per: all, period: month, max_cost_usd: 100}
approval: {when: tainted, by: risk}
"""


def test_each_value_comes_with_the_line_that_set_it(tmp_path):
    catalog = loaded(tmp_path, {"policies/interns.yaml": INTERNS})
    assert set(explain(catalog, Caller("a", ("interns",)), "files.read")) >= {
        ("access", "denied", "policies/interns.yaml:2"),
        ("run.max_cost_usd", "$0.50", "policies/default.yaml:2"),
        ("run.max_turns", "3", "policies/interns.yaml:3"),
        ("run.max_seconds", "900", "the built-in default"),
        ("budgets", "$2.00 per day for each caller", "policies/interns.yaml:5"),
        ("budgets", "$100.00 per month for all together", "policies/interns.yaml:6"),
        ("approval", "tainted, by risk or an admin", "policies/interns.yaml:7"),
        ("approvers", "risk", "every approval.by: they grant more and sign off"),
    }
    others = {row.key: row.value for row in explain(catalog, Caller("a"), "helper")}
    assert (others["access"], others["budgets"], others["run.max_turns"]) == ("allowed", "none", "no limit")


def test_an_unknown_agent_is_refused(tmp_path):
    with pytest.raises(UnknownAgent):
        explain(loaded(tmp_path, {}), Caller("a"), "helper.tool")
