"""`isthmus test`, and `explain` with arguments."""

import json

import pytest

from isthmus.gateway.config.problems import HomeError
from isthmus.gateway.home.case_results import try_case
from isthmus.gateway.home.cases import load_cases
from isthmus.home import write_starters
from tests.support.home_files import loaded
from tests.support.homes import isthmus

PAYMENTS = "match: {agents: [files.pay], arguments: {amount: {gt: 100}}}\napproval: {by: [risk], self: false}\n"
CASES = """\
- {agent: files.pay, arguments: {amount: "500"}, expect: approval}
- {agent: files.pay, arguments: {amount: null}, expect: approval}
- {agent: files.pay, arguments: {amount: 5}, expect: approval}
- agent: files.pay
  caller: ivy
  expect: allowed
  max_cost_usd: 2
"""


def test_the_starter_cases_pass_and_a_home_without_cases_does_not(tmp_path):
    write_starters(tmp_path)
    done = isthmus(tmp_path, "test")
    assert (done.returncode, done.stdout, done.stderr) == (0, "3 cases: 3 passed, 0 failed.\n", "")
    (tmp_path / "tests/access.yaml").rename(tmp_path / "tests/access.yaml.txt")
    done = isthmus(tmp_path, "test")
    assert (done.returncode, "no cases" in done.stderr, "access.yaml.txt: warning" in done.stderr) == (2, True, True)


def test_each_failure_names_its_line_and_the_rule_that_decided(tmp_path):
    loaded(tmp_path, {"policies/pay.yaml": PAYMENTS, "tests/a.yaml": CASES})
    done = isthmus(tmp_path, "test")
    assert done.returncode == 1
    assert done.stdout.splitlines() == [
        "tests/a.yaml:3: local calling files.pay: expected approval, got allowed (no rule denies it or holds it; "
        "policies/pay.yaml:1 applies only if amount > 100).",
        "tests/a.yaml:4: ivy calling files.pay: expected allowed, got approval (policies/pay.yaml:2), and "
        "expected a cap of $2.00, got $0.50 (policies/default.yaml:2).",
        "4 cases: 2 passed, 2 failed.",
    ]
    shown = json.loads(isthmus(tmp_path, "test", "--json").stdout)
    assert (shown["ok"], shown["failed"], shown["cases"][0]["rule"]) == (False, 2, "policies/pay.yaml:2")
    assert not (tmp_path / ".isthmus").exists()


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("- {agent: helpr, expect: denied}", ':2: there is no card named "helpr". Did you mean "helper"'),
        ("- {agent: files, expect: denied}", ":2: .*Name one of them"),
        ("- {agent: helper, expect: ok}", ':2: "expect" must be "allowed", "denied" or "approval"'),
        ("- agent: helper\n  group: [a]\n  expect: denied", ':3: unknown key "group". Did you mean "groups"'),
        ("- {agent: helper}", ':2: "expect" is missing'),
        ("- {agent: helper, expect: denied, expect: allowed}", ":2: duplicate key"),
        ("- {agent: files.x, via: helper, expect: denied}", ':2: "helper" does not call "files.x"'),
        ("- helper", ":2: a case must hold keys"),
        ("agent: helper\nexpect: denied", ":2: this file must be a list"),
        ("- {agent: helper", ":2: "),
        ("", ":1: this file has no cases"),
    ],
)
def test_a_bad_file_is_reported_with_its_line(tmp_path, text, says):
    catalog = loaded(tmp_path, {"tests/a.yaml": f"# Cases\n{text}\n", "tests/b.yaml": CASES})
    with pytest.raises(HomeError, match=f"^tests/a.yaml{says}"):
        load_cases(tmp_path, catalog)


def test_a_case_can_be_tainted_and_can_be_a_copy_of_another(tmp_path):
    cases = "- &a {agent: helper, expect: allowed}\n- {<<: *a, tainted: true, expect: approval}\n- *a\n"
    catalog = loaded(tmp_path, {"policies/p.yaml": "approval: {when: tainted}", "tests/a.yaml": cases})
    results = [try_case(catalog, case) for case in load_cases(tmp_path, catalog)[0]]
    assert [(each.case.line, each.failures) for each in results] == [(1, []), (2, []), (3, [])]


def test_explain_shows_the_conditions_or_judges_the_arguments(tmp_path):
    loaded(tmp_path, {"policies/pay.yaml": PAYMENTS, "policies/harm.yaml": "match: {hints: destructive}\ndeny: true"})

    def rows(*options):
        return {
            tuple(row.values())
            for row in json.loads(isthmus(tmp_path, "explain", "files.pay", "--json", *options).stdout)
        }

    assert rows() >= {
        ("approval", "never", "the built-in default"),
        ("approval", "always, by risk or an admin, if amount > 100", "policies/pay.yaml:2"),
        ("access", "denied, if the tool's hints say destructive", "policies/harm.yaml:2"),
    }
    assert rows("--arguments", '{"amount": "lots"}', "--hint", "read_only") >= {
        ("access", "allowed", "no policy shuts this caller out"),
        ("approval", "always, by risk or an admin", "policies/pay.yaml:2"),
        ("approval.self", "false: nobody approves a run of their own", "policies/pay.yaml:2"),
        (
            "match.arguments",
            "amount > 100: cannot be compared, so it applies and loosens nothing",
            "policies/pay.yaml:1",
        ),
    }
    refused = isthmus(tmp_path, "explain", "files.pay", "--arguments", "amount=5")
    assert (refused.returncode, "takes a JSON object" in refused.stderr) == (2, True)


def test_explain_warns_of_a_call_that_cannot_be_made_as_it_is_named(tmp_path):
    loaded(tmp_path, {"policies/pay.yaml": PAYMENTS})
    picked = isthmus(tmp_path, "explain", "files", "--arguments", '{"tool": "pay", "arguments": {"amount": 500}}')
    assert (picked.returncode, 'Name one of them, as "files.TOOL"' in picked.stderr) == (0, True)
    assert isthmus(tmp_path, "explain", "files").stderr == ""
