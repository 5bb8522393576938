"""What a test of an argument says of a value: True, False, or None if it cannot be compared."""

import pytest

from isthmus.gateway.agents.admission import call_of
from isthmus.gateway.config.problems import HomeError
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.policy.calls import Call, hints_of
from isthmus.gateway.tasks.parts import Data, Text
from tests.support.home_files import loaded, warnings

NAN = float("nan")


def policy(arguments):
    return {"policies/p.yaml": f"deny: true\nmatch:\n  agents: [files]\n  arguments: {arguments}\n"}


def judge(home, arguments):
    [rule] = loaded(home, policy(arguments)).conditional
    return lambda data: Call([data]).fits(rule.match)


@pytest.mark.parametrize(
    ("test", "yes", "no", "unknown"),
    [
        ("{gt: 100}", [101, "500", " 1e3 ", 10**400, [200, 300]], [100, "100", -500, "99.5"], [[1, 200], [], {}, ""]),
        ("{gt: 100}", [], [], [None, True, NAN, float("inf"), "NaN", "1,000", "1_000", "0500", "５００", 10**5000]),
        ("{gte: 100}", [100.0], [99.999], ["99.99999999999999999999"]),
        ("{gt: -5, lte: 0.1}", [0.1, -4], [-5, 0.11], []),
        ("{eq: 500}", [500, 500.0, "500", "5e2"], [501], ["abc", True]),
        ("{eq: 9007199254740993}", [2**53 + 1], [2**54], [2**53]),
        ("{eq: 007}", ["007"], ["008"], [7, "7"]),
        ("{eq: true}", [True], [False], ["false", "true", 1, 0]),
        ("{eq: NO}", ["NO"], ["SE"], ["no", False]),
        ("USD", ["USD"], ["EUR", 5], ["usd", " USD", "ＵＳＤ", ["USD", "EUR"], '["USD"]', None]),
        ("[USD, EUR]", ["EUR", ["USD", "EUR"]], ["GBP"], ["eur"]),
        ("{not: {in: [1, 2]}}", [3], ["2"], [None, [1, 3]]),
        ("{not: USD}", ["EUR"], ["USD"], ["usd"]),
        ('{glob: "/srv/*"}', ["/srv/a/b"], ["/etc/a"], ["/srv/../etc", "/SRV/a", "//srv/a", "/srv/%2e%2e/a", 1.5]),
        ('{glob: "*@a.example", not: root@a.example}', ["x@a.example"], ["root@a.example", "x@b.example"], []),
        ('{not: {glob: "*.txt"}}', ["key.pem"], ["a.txt"], ["key.pem\0.txt", "key.pem%00.txt"]),
        ("/etc/passwd", ["/etc/passwd"], ["/etc/hosts"], ["/etc/passwd\0.txt"]),
        ('{glob: "*a"}', [["a"] * 900], [], ["a" * 40_000, ["a"] * 1001]),
    ],
)
def test_values(tmp_path, test, yes, no, unknown):
    fits = judge(tmp_path, f"{{x: {test}}}")
    for expected, values in ((True, yes), (False, no), (None, unknown)):
        assert [fits({"x": value}) for value in values] == [expected] * len(values)
    assert fits({}) is None


@pytest.mark.parametrize(
    ("arguments", "data", "expected"),
    [
        ("{a.b: {gt: 1}}", {"a": {"b": 0}}, False),
        ("{a.b: {gt: 1}}", {"a": [{"b": 2}, {"b": 3}]}, True),
        ("{a.b: {gt: 1}}", {"a": [{"b": 0}, {}]}, None),
        ("{a.b: {gt: 1}}", {"a": '{"b": 0}'}, None),
        ("{a.b: {gt: 1}}", {"a": {"b": 0}, "a.b": 2}, None),
        ("{a.b: {gt: 1}}", {"a.b": 0}, None),
        (r"{a\.b: {gt: 1}}", {"a.b": 0}, False),
        ("{amount: {gt: 1}}", {"amount": 0, "Amount": 2}, None),
        ("{amount: {gt: 1}}", {"Amount": 0}, None),
        ("{amount: {gt: 1}}", "amount", None),
        ("{a: 1, b: 1}", {"a": 2}, False),
        ("{a: 1, b: 1}", {"a": 1}, None),
        ("{dry_run: {eq: true, if_missing: false}}", {}, False),
        ("{dry_run: {eq: true, if_missing: false}}", {"dryRun": True}, None),
        ("{dry_run: {eq: true, if_missing: false}}", {"dry_run": None}, None),
        ("{n: {gt: 5, if_missing: 10}}", {}, True),
    ],
)
def test_finding_an_argument(tmp_path, arguments, data, expected):
    assert judge(tmp_path, arguments)(data) is expected


def test_text_that_has_yet_to_become_an_argument_is_unknown_and_every_data_part_counts(tmp_path):
    catalog = loaded(tmp_path, policy("{n: {gt: 5, if_missing: 0}}"))
    [rule], tools, agent = catalog.conditional, catalog.cards["files"], catalog.cards["helper"]
    assert call_of(tools, [Data({})], ()).fits(rule.match) is False
    assert call_of(tools, [Text("9"), Data({})], ()).fits(rule.match) is None
    assert call_of(agent, [Data({"n": 1}), Data({"n": 9})], ()).fits(rule.match) is None


def test_missing_hints_have_mcps_defaults():
    assert hints_of(None) == ("writes", "destructive", "open_world")
    assert hints_of({"readOnlyHint": True, "openWorldHint": False}) == ("read_only",)
    assert hints_of({"destructiveHint": False, "idempotentHint": True}) == ("writes", "idempotent", "open_world")
    assert "destructive" in hints_of({"readOnlyHint": True, "destructiveHint": True})


def test_the_cache_grows_with_the_verdicts_and_not_with_the_arguments(tmp_path):
    catalog, caller = loaded(tmp_path, policy("{n: {gt: 5}}")), Caller("a")
    for n in range(100):
        verdicts = catalog.verdicts(caller, "files.x", Call([{"n": n % 10}]))
        assert bool(catalog.policy(caller, ("files.x",), (verdicts,)).denied) == (n % 10 > 5)
        assert not catalog.policy(caller, ("files.x",)).denied
    assert len(catalog._by_caller.values()) == 3


@pytest.mark.parametrize(
    ("files", "says"),
    [
        (policy("{n: {gt: $100}}"), ":4: .*Write 100, not"),
        (policy("{n: {gt: 1,000}}"), "Write 1000, not"),
        (policy("{n: {eq: 1,000}}"), "is unclear"),
        (policy("{n: {eq: “a”}}"), "curly"),
        (policy("{n: {greater: 1}}"), 'unknown key "greater"'),
        (policy('{n: "> 100"}'), "must name its test"),
        (policy('{n: "*@a.example"}'), "must name its test"),
        (policy("{n: {}}"), "has no test"),
        (policy("{n: {if_missing: 1}}"), "has no test"),
        (policy("{n: {eq: null}}"), "has no value"),
        (policy("{n: {eq: [a]}}"), 'use "in"'),
        (policy("{n: {in: []}}"), "empty list"),
        (policy("{n: {gt: 100, lt: 0}}"), "no number fits both"),
        (policy("{}"), "is empty"),
        ({"policies/p.yaml": "match: {hints: harmful}\ndeny: true"}, '"destructive"'),
        ({"policies/p.yaml": "match: {hints: writes, agents: helper}\ndeny: true"}, "only the tools of an mcp card"),
        ({"policies/p.yaml": "match: {hints: read_only}\noverrides: default\ndeny: false"}, ":2: .*only tighten"),
        ({"policies/p.yaml": "match: {hints: writes}\nrate: {concurrent_runs: 1}"}, ":2: .*cannot depend"),
        ({"policies/p.yaml": "budgets: {per: all, period: day, max_cost_usd: 1, warn_at: 80}"}, "write 0.8"),
    ],
)
def test_a_rule_that_could_fail_in_silence_is_an_error(tmp_path, files, says):
    with pytest.raises(HomeError, match=says):
        loaded(tmp_path, files)


def test_check_knows_that_a_conditional_policy_does_not_always_apply(tmp_path):
    allow = {"policies/q.yaml": "match: {agents: files}\nallow: {groups: staff}"}
    assert warnings(tmp_path, policy("{n: 1}") | allow) == []
    [warning] = warnings(tmp_path, {"policies/p.yaml": "match: {arguments: {n: 1}}\ndeny: true"})
    assert "every call that lacks these arguments" in warning
