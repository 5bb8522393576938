import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.money import DOLLAR
from isthmus.gateway.policy.calls import Call
from isthmus.gateway.policy.combining import resolve
from isthmus.gateway.policy.resolution import BUILT_IN, Selector
from isthmus.gateway.policy.schema import Policy

CALLER = Caller("ci", ("research",))


def named(**policies):
    return tuple(Policy(name=name, file=name, digest="d", **rules) for name, rules in policies.items())


def rules(*path, caller=CALLER, call=None, **policies):
    catalog, path = Catalog({}, named(**policies)), path or ("root",)
    return catalog.policy(caller, path, tuple(catalog.verdicts(caller, agent, call) for agent in path if call))


def cost(usd, **more):
    return {"run": {"max_cost_usd": usd}, **more}


def test_where_no_policy_speaks_the_defaults_hold():
    effective = rules(a={"run": {"on_limit": "ask"}})
    run, guard = effective.run, effective.guard
    assert (run.cost.value, run.seconds.value, run.tokens, run.on_limit.value) == (DOLLAR // 2, 900, None, "ask")
    assert (guard.injection.value, guard.secrets.value) == ("block", "redact")
    assert (str(run.cost.source), effective.policies) == ("the built-in default", ("a@d",))
    assert rules(a=cost(3)).run.cost.value == 3 * DOLLAR


def test_a_cap_of_zero_is_a_cap():
    assert rules(a=cost(0), b=cost(1)).run.cost.value == 0


def test_overrides_replaces_only_the_keys_named_and_only_where_it_matches():
    policies = {
        "a": {"run": {"max_cost_usd": 1, "max_turns": 5}},
        "b": cost(9, overrides="a", match={"groups": "research"}),
    }
    run = rules(**policies).run
    assert (run.cost.value, run.cost.source.file, run.turns.value) == (9 * DOLLAR, "b", 5)
    assert rules(caller=Caller("other"), **policies).run.cost.value == DOLLAR
    assert rules(c=cost(2), **policies).run.cost.value == 2 * DOLLAR


def test_a_chain_of_overrides_holds_only_link_by_link():
    assert rules(a=cost(1), b=cost(2, overrides="a"), c=cost(3, overrides="b")).run.cost.value == 3 * DOLLAR
    assert rules(a=cost(1), b={"deny": False, "overrides": "a"}, c=cost(3, overrides="b")).run.cost.value == DOLLAR


def test_every_allow_must_admit_the_caller():
    either = {"allow": {"callers": "c*", "groups": "risk"}}
    assert rules(a=either).denied is None
    assert rules(caller=Caller("x", ("risk",)), a=either).denied is None
    assert rules(caller=Caller("x", admin=True), a=either).denied.file == "a"
    assert rules(a=either, b={"allow": {"groups": "risk"}}).denied.file == "b"
    assert rules(a={"deny": True}, b={"deny": False}).denied.file == "a"
    assert rules(a={"deny": True}, b={"deny": False, "overrides": "a"}).denied is None


def test_a_model_must_be_in_every_list():
    effective = rules(a={"models": ["s-*", "o-1"]}, b={"models": "s-*"})
    assert effective.model_refused("s-1") is None
    assert (effective.model_refused("o-1").file, effective.model_refused("S-1").file) == ("b", "a")
    assert rules(a={"models": []}).model_refused("s-1").file == "a"


def test_never_adds_no_approval_and_lifts_one_only_by_overriding():
    always = {"approval": {"by": "risk"}}
    [rule] = rules(a=always, b={"approval": {"when": "never"}}).approvals
    assert (rule.when, rule.by) == ("always", ("risk",))
    assert rules(a=always, b={"approval": {"when": "never"}, "overrides": "a"}).approvals == ()


def test_a_selector_covers_a_cards_tools_and_can_be_stored():
    selector = msgspec.json.decode(msgspec.json.encode(Selector(("files",), None, ("r*",))), type=Selector)
    assert selector.selects("x", ("a", "risk"), "files.read")
    assert not selector.selects("x", (), "files")
    assert not selector.selects("x", ("risk",), "Files")
    assert not Selector(("files.read",)).selects("x", (), "files.write")


def test_a_child_is_limited_further_only_by_policies_that_name_it():
    budget = {"per": "all", "period": "day", "max_cost_usd": 5}
    policies = {
        "all": cost(1, budgets=budget, rate={"concurrent_runs": 1}, approval={"when": "tainted"}),
        "root": {"match": {"agents": "root"}, "run": {"on_limit": "ask"}, "models": "m", "guard": {"prompt": "One."}},
        "child": {
            "match": {"agents": "child"},
            "run": {"max_turns": 2},
            "budgets": budget,
            "guard": {"injection": "off", "prompt": "Two."},
        },
    }
    child = rules("root", "child", **policies)
    assert (child.run.cost, child.run.seconds, child.run.turns.value, child.run.on_limit.value) == (
        None,
        None,
        2,
        "ask",
    )
    assert (child.guard.injection.value, [each.value for each in child.guard.prompts]) == ("block", ["One.", "Two."])
    assert ([each.policy for each in child.budgets], child.rates, len(child.approvals)) == (["all", "child"], (), 1)
    below = rules("root", "child", "leaf", **policies)
    assert (below.run.turns, below.budgets, below.model_refused("x").file) == (None, child.budgets, "root")
    assert rules("root", "child", a={"match": {"agents": "child"}, "deny": True}).denied.file == "a"


def test_a_child_asks_at_its_limit_unless_a_policy_that_matches_it_says_stop():
    ask = {"match": {"agents": "child"}, "run": {"max_turns": 2, "on_limit": "ask"}}
    stop = {"run": {"on_limit": "stop"}}
    assert rules("root", "child", a=ask).run.on_limit.value == "ask"
    assert rules("root", "child", a=ask, b=stop).run.on_limit.value == "stop"
    assert rules("root", "child", a=ask | {"overrides": "b"}, b=stop).run.on_limit.value == "ask"


def some(**keys):
    """Most of the keys: policies that seldom name the same one would test little."""
    left_out = st.sets(st.sampled_from(list(keys)), max_size=len(keys) // 2 + 1)
    return st.builds(
        lambda full, out: {k: v for k, v in full.items() if k not in out}, st.fixed_dictionaries(keys), left_out
    )


def names(*choices):
    return st.lists(st.sampled_from(choices), min_size=1, max_size=2)


NUMBERS = st.integers(1, 4)
WORDS = {"injection": ["block", "flag", "off"], "secrets": ["redact", "flag", "off"], "on_limit": ["stop", "ask"]}
RULES = some(
    match=some(agents=names("root", "child", "*"), groups=names("research", "other")),
    allow=st.fixed_dictionaries({"callers": names("ci", "other")}),
    run=some(
        max_cost_usd=NUMBERS,
        max_total_tokens=NUMBERS,
        max_turns=NUMBERS,
        max_seconds=NUMBERS,
        on_limit=st.sampled_from(WORDS["on_limit"]),
    ),
    budgets=st.lists(NUMBERS.map(lambda usd: {"per": "all", "period": "day", "max_cost_usd": usd}), max_size=2),
    rate=some(concurrent_runs=NUMBERS),
    models=names("a", "b", "*"),
    guard=some(
        injection=st.sampled_from(WORDS["injection"]),
        secrets=st.sampled_from(WORDS["secrets"]),
        screen_with=st.sampled_from("xy"),
    ),
    approval=some(when=st.sampled_from(["always", "tainted", "never"]), by=names("risk", "audit"), self=st.booleans()),
) | st.fixed_dictionaries({"deny": st.booleans()})


CONDITIONS = st.sampled_from([{}, {}, {"arguments": {"n": {"gt": 5}}}, {"arguments": {"n": {"not": {"gt": 5}}}}])
HINTED = st.just({"hints": ["destructive"]})
CALLS = st.builds(Call, st.sampled_from([None, [{"n": 1}], [{"n": 9}]]), st.sampled_from([None, (), ("destructive",)]))
PATHS = (("root",), ("root", "child"))


def conditional(rules, condition):
    if not condition:
        return rules
    return {key: value for key, value in rules.items() if key != "rate"} | {"match": rules.get("match", {}) | condition}


def home_of(existing):
    return {
        f"p{at}": {**each, "overrides": [f"p{n}" for n in earlier if n < at]}
        for at, (each, earlier) in enumerate(existing)
    }


HOMES = st.lists(st.tuples(st.builds(conditional, RULES, CONDITIONS), st.sets(st.integers(0, 2))), max_size=4).map(
    home_of
)


def assert_no_looser(before, after, *, defaults_too):
    for key in ("cost", "tokens", "turns", "seconds"):
        if (old := getattr(before.run, key)) and (defaults_too or old.source != BUILT_IN):
            assert getattr(after.run, key).value <= old.value
    for section, key in (("guard", "injection"), ("guard", "secrets"), ("run", "on_limit")):
        old, new = (getattr(getattr(each, section), key) for each in (before, after))
        # What a child does at its own limits is not set by a policy that matches only its parent.
        if defaults_too or (
            old.source != BUILT_IN and (key != "on_limit" or f"{old.source.file}@d" in before.policies)
        ):
            assert WORDS[key].index(new.value) <= WORDS[key].index(old.value)
    assert after.denied or not before.denied
    assert after.not_self or not before.not_self
    for key in ("budgets", "rates", "approvals", "models"):
        assert set(getattr(before, key)) <= set(getattr(after, key))
    assert {each.value for each in before.guard.screens} <= {each.value for each in after.guard.screens}


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(HOMES, st.builds(conditional, RULES, CONDITIONS | HINTED), st.sampled_from(["a", "z"]), CALLS)
def test_adding_a_policy_without_overrides_never_loosens_what_another_set(policies, added, name, call):
    hinted = "hints" in added.get("match", {})
    for path in PATHS:
        before, after = rules(*path, call=call, **policies), rules(*path, call=call, **policies, **{name: added})
        assert_no_looser(before, after, defaults_too=hinted)
        assert not hinted or after.approvers == before.approvers
    every = named(**policies, **{name: added})
    assert resolve(every, CALLER, "root") == resolve(every[::-1], CALLER, "root")


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(HOMES)
def test_an_argument_that_cannot_be_compared_gains_nothing_and_a_listing_hides_nothing_callable(policies):
    for path in PATHS:
        unknown, listed = rules(*path, call=Call(), **policies), rules(*path, **policies)
        for n in (1, 9):
            known = rules(*path, call=Call([{"n": n}]), **policies)
            assert_no_looser(known, unknown, defaults_too=True)
            assert known.denied or not listed.denied
