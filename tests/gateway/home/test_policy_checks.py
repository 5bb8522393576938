import pytest

from tests.support.home_files import PYTHON, refused, warnings


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("match: {agents: [helper, Helper]}", 'Did you mean "helper"?'),
        ("match: {agents: 'helpr*'}", 'Did you mean "helper"?'),
        ("match: {agents: 'helper.*'}", "fits no agent"),
        ("match: {agents: files__read}", 'Did you mean "files.read"?'),
        ("overrides: default.yaml", 'Did you mean "default"?'),
        ("overrides: x", "x -> x"),
        ("guard: {screen_with: nobody}", 'no card named "nobody"'),
    ],
)
def test_a_name_that_fits_nothing_is_an_error(tmp_path, text, words):
    [problem] = refused(tmp_path, {"policies/x.yaml": f"deny: true\n{text}"})
    assert problem.startswith("policies/x.yaml:2: ")
    assert words in problem


def test_patterns_may_name_tools_that_are_not_known_yet(tmp_path):
    text = "match: {agents: [files, files.read, 'files.*', '*.delete', '*delete*', 'h?lper']}\ndeny: true"
    assert warnings(tmp_path, {"policies/x.yaml": text}) == []


def test_overrides_cannot_go_round_in_a_circle(tmp_path):
    files = {"policies/a.yaml": "overrides: b\ndeny: true", "policies/b.yaml": "overrides: a\ndeny: true"}
    [problem] = refused(tmp_path, files)
    assert "a -> b -> a" in problem


BUDGET = "budgets: {per: all, period: day, max_cost_usd: %d}"


@pytest.mark.parametrize(
    ("strict", "loose"),
    [
        ("run: {max_cost_usd: 1}", "run: {max_cost_usd: 2}"),
        ("run: {on_limit: stop}", "run: {on_limit: ask}"),
        ("rate: {concurrent_runs: 1}", "rate: {concurrent_runs: 2}"),
        ("guard: {injection: flag}", "guard: {injection: off}"),
        ("models: ['small-*']", "models: [small-1, 'large-*']"),
        ("approval: {when: always}", "approval: {when: never}"),
        ("deny: true", "deny: false"),
        (BUDGET % 1, BUDGET % 2),
        (BUDGET % 1, "budgets: []"),
    ],
)
def test_a_value_that_never_wins_names_the_overrides_that_would_make_it(tmp_path, strict, loose):
    def found(default, other):
        return warnings(
            tmp_path, {"policies/default.yaml": default, "policies/x.yaml": f"match: {{groups: a}}\n{other}"}
        )

    [warning] = found(strict, loose)
    assert warning.startswith("policies/x.yaml:2: warning: ")
    assert "policies/default.yaml:1 is stricter" in warning
    assert '"overrides: [default]"' in warning
    assert found(strict, f"{loose}\noverrides: [default]") == []
    assert found(loose, strict) == []
    assert found(f"match: {{agents: helper}}\n{strict}", loose) == []


def test_allow_does_not_lift_a_denial(tmp_path):
    files = {"policies/default.yaml": "deny: true", "policies/x.yaml": "overrides: default\nallow: {groups: a}"}
    [warning] = warnings(tmp_path, files)
    assert '"deny: false"' in warning


def test_a_value_that_is_always_overridden_is_pointed_out(tmp_path):
    [warning] = warnings(tmp_path, {"policies/x.yaml": "overrides: default\nrun: {max_cost_usd: 2}"})
    assert warning.startswith("policies/default.yaml:2: warning: ")
    assert "policies/x.yaml:2 overrides it" in warning


def test_a_limit_on_a_child_counts_when_its_root_was_loosened(tmp_path):
    files = {
        "cards/boss.yaml": PYTHON + "tools: helper",
        "policies/boss.yaml": "match: {agents: boss}\noverrides: default\nrun: {max_cost_usd: 10}",
        "policies/helper.yaml": "match: {agents: helper}\nrun: {max_cost_usd: 2}",
    }
    assert warnings(tmp_path, files) == []
    assert len(warnings(tmp_path, files | {"cards/boss.yaml": PYTHON})) == 1
