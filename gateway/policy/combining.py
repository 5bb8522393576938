"""How policies combine into the rules for one call. Pure: no files, clock or store.

Every matching policy applies. A value drops out only when another matching policy names the same key and lists its
policy under `overrides`. That is not inherited along a chain: whoever loosens a file has to name it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.money import from_usd
from isthmus.gateway.names import fits
from isthmus.gateway.policy.calls import Verdicts
from isthmus.gateway.policy.resolution import (
    BUILT_IN,
    ApprovalRule,
    Budget,
    Effective,
    Guard,
    Rate,
    RunLimits,
    Selector,
    Source,
    Sourced,
)
from isthmus.gateway.policy.schema import OnLimit, Policy

T = TypeVar("T")

_STRICTEST_FIRST = {
    "run.on_limit": ("stop", "ask"),
    "run.unmetered": ("deny", "allow"),
    "guard.injection": ("block", "flag", "off"),
    "guard.secrets": ("redact", "flag", "off"),
}
_DEFAULTS = {
    "run.max_cost_usd": Decimal("0.50"),
    "run.max_seconds": 900.0,
    "run.on_limit": "stop",
    "run.unmetered": "allow",
    "guard.injection": "block",
    "guard.secrets": "redact",
}


def looseness(key: str, value: Any) -> Any:
    """Orders the values of a key that has one winner: the lowest is the strictest."""
    return _STRICTEST_FIRST[key].index(value) if key in _STRICTEST_FIRST else value


def standing(policies: Iterable[Policy], caller: Caller, agent: str) -> tuple[tuple[str, bool], ...]:
    """All that the rules take from a caller and an agent: which policies match, and whether each one's `allow` does."""
    return tuple(
        (policy.name, "allow" in policy.rules and _is_allowed(policy.rules["allow"], caller))
        for policy in selecting(policies, caller, agent)
    )


def _is_allowed(allow: Any, caller: Caller) -> bool:
    return fits((caller.name,), allow.callers) or fits(caller.groups, allow.groups)


def selecting(policies: Iterable[Policy], caller: Caller, agent: str) -> list[Policy]:
    return [policy for policy in policies if Selector.of(policy).selects(caller.name, caller.groups, agent)]


def resolve(policies: Iterable[Policy], caller: Caller, agent: str, verdicts: Verdicts | None = None) -> Effective:
    """The rules for a root task. Without `verdicts`, for a listing or a report, in which there is no call yet."""
    selected = selecting(policies, caller, agent)
    effective = _effective(_in_force(selected, verdicts or ()), caller)
    if verdicts is None and any(policy.match.condition for policy in selected):
        return _before_the_call(effective, selected, caller)
    return effective


def _before_the_call(effective: Effective, selected: list[Policy], caller: Caller) -> Effective:
    """It denies only an agent that no arguments would open, and has every budget on which some call may draw."""
    conditional = [policy for policy in selected if policy.match.condition]
    opening = [policy for policy in conditional if not _denied(_in_force([policy], ((policy.name, True),)), caller)]
    loosest = _in_force(selected, tuple((policy.name, True) for policy in opening))
    strictest = _effective(_in_force(selected, tuple((policy.name, False) for policy in conditional)), caller)
    return replace(
        effective,
        denied=_denied(loosest, caller),
        budgets=strictest.budgets,
        policies=strictest.policies,
        conditional=True,
    )


def resolve_child(
    policies: Sequence[Policy], caller: Caller, agent: str, parent: Effective, verdicts: Verdicts | None = None
) -> Effective:
    """The rules for a task under another. Its `run` limits are on top of those of the tasks above it."""
    own = resolve(policies, caller, agent, verdicts)
    in_force = _in_force(selecting(policies, caller, agent), verdicts or ())
    aimed = [each for each in in_force if each.policy.match.agents is not None or each.policy.match.condition]
    # A broader policy's `stop` still wins over an `ask` that is aimed at the child.
    on_limit = own.run.on_limit if _values(aimed, "run.on_limit") else parent.run.on_limit
    if not _values(_loosening(aimed), "run.on_limit"):
        on_limit = _strictest("run.on_limit", [on_limit, parent.run.on_limit])
    guard = parent.guard
    return replace(
        own,
        run=_run(aimed, {}, on_limit),
        unmetered=_strictest("run.unmetered", [own.unmetered, parent.unmetered]),
        guard=Guard(
            _strictest("guard.injection", [guard.injection, *_values(aimed, "guard.injection")]),
            _strictest("guard.secrets", [guard.secrets, *_values(aimed, "guard.secrets")]),
            _distinct([*guard.prompts, *_values(aimed, "guard.prompt")]),
            _distinct([*guard.screens, *_values(aimed, "guard.screen_with")]),
        ),
        budgets=tuple(dict.fromkeys(parent.budgets + own.budgets)),
        models=tuple(dict.fromkeys(parent.models + own.models)),
        rates=(),
        not_self=own.not_self or parent.not_self,
    )


class _Applied(NamedTuple):
    """A matching policy, with those of its values that no other overrides."""

    policy: Policy
    rules: dict[str, Sourced[Any]]
    loosens: bool
    """Whether it may override other policies, replace a built-in default and add approvers."""


_InForce = list[_Applied]


def _in_force(selected: list[Policy], verdicts: Verdicts) -> _InForce:
    loosens = {policy.name: True for policy in selected if not policy.match.condition} | dict(verdicts)
    matching = [policy for policy in selected if policy.name in loosens]
    overriding = [policy for policy in matching if loosens[policy.name]]
    replaced = {(name, key) for policy in overriding for name in policy.overrides for key in policy.rules}
    in_force: _InForce = []
    for policy in sorted(matching, key=lambda policy: policy.name):
        kept = [key for key in policy.rules if (policy.name, key) not in replaced]
        rules = {key: Sourced(policy.rules[key], source_of(policy, key)) for key in kept}
        in_force.append(_Applied(policy, rules, loosens[policy.name]))
    return in_force


def source_of(policy: Policy, key: str) -> Source:
    line = policy.lines.get(key) or policy.lines.get(key.partition(".")[0], 1)
    return Source(policy.file, line, " with these arguments" if policy.match.arguments else "")


def _loosening(in_force: _InForce) -> _InForce:
    return [each for each in in_force if each.loosens]


def _values(in_force: _InForce, key: str) -> list[Sourced[Any]]:
    return [each.rules[key] for each in in_force if key in each.rules]


def _candidates(in_force: _InForce, key: str, defaults: dict[str, Sourced[Any]]) -> list[Sourced[Any]]:
    """The values of a key, and its default unless a policy has replaced that."""
    stands = key in defaults and not _values(_loosening(in_force), key)
    return [*_values(in_force, key), *([defaults[key]] if stands else [])]


def _strictest(key: str, values: Iterable[Sourced[T]]) -> Sourced[T]:
    return min(values, key=lambda sourced: looseness(key, sourced.value))


def _distinct(values: Iterable[Sourced[str]]) -> tuple[Sourced[str], ...]:
    """Two policies that name one screen must not make the run pay for it twice."""
    first: dict[str, Sourced[str]] = {}
    for sourced in values:
        first.setdefault(sourced.value, sourced)
    return tuple(first.values())


def _run(in_force: _InForce, fallback: dict[str, Sourced[Any]], on_limit: Sourced[OnLimit]) -> RunLimits:
    def limit(key: str) -> Sourced[Any] | None:
        values = _candidates(in_force, key, fallback)
        return _strictest(key, values) if values else None

    cost = limit("run.max_cost_usd")
    return RunLimits(
        cost=Sourced(from_usd(cost.value), cost.source) if cost else None,
        tokens=limit("run.max_total_tokens"),
        turns=limit("run.max_turns"),
        seconds=limit("run.max_seconds"),
        on_limit=on_limit,
    )


def _denied(in_force: _InForce, caller: Caller) -> Source | None:
    shut = [deny.source for deny in _values(in_force, "deny") if deny.value]
    for allow in _values(in_force, "allow"):
        if not _is_allowed(allow.value, caller):
            shut.append(allow.source)
    return shut[0] if shut else None


def _budgets(policy: Policy) -> Iterator[Budget]:
    for at, rule in enumerate(policy.budgets or ()):
        yield Budget(
            policy=policy.name,
            selector=Selector.of(policy),
            per=rule.per,
            period=rule.period,
            limit=from_usd(rule.max_cost_usd),
            source=source_of(policy, f"budgets.{at}"),
            warn_at=from_usd(rule.max_cost_usd * rule.warn_at) if rule.warn_at else None,
            condition=policy.match.condition,
        )


def _effective(in_force: _InForce, caller: Caller) -> Effective:
    defaults = {key: Sourced[Any](value, BUILT_IN) for key, value in _DEFAULTS.items()}
    on_limit, unmetered, injection, secrets = (
        _strictest(key, _candidates(in_force, key, defaults))
        for key in ("run.on_limit", "run.unmetered", "guard.injection", "guard.secrets")
    )
    budgets: list[Budget] = []
    rates: list[Rate] = []
    for policy, rules, _ in in_force:
        budgets += _budgets(policy) if "budgets" in rules else ()
        per_minute, at_once = rules.get("rate.requests_per_minute"), rules.get("rate.concurrent_runs")
        if per_minute or at_once:
            rates.append(Rate(policy.name, Selector.of(policy), per_minute, at_once))
    approvers = (group for rule in _values(_loosening(in_force), "approval") for group in rule.value.by)
    return Effective(
        denied=_denied(in_force, caller),
        run=_run(in_force, defaults, on_limit),
        unmetered=unmetered,
        guard=Guard(
            injection,
            secrets,
            _distinct(_values(in_force, "guard.prompt")),
            _distinct(_values(in_force, "guard.screen_with")),
        ),
        budgets=tuple(budgets),
        rates=tuple(rates),
        approvals=tuple(
            ApprovalRule(rule.value.when, rule.value.by, rule.source)
            for rule in _values(in_force, "approval")
            if rule.value.when != "never"
        ),
        approvers=tuple(dict.fromkeys(approvers)),
        not_self=next((rule.source for rule in _values(in_force, "approval") if not rule.value.by_caller), None),
        models=tuple(_values(in_force, "models")),
        policies=tuple(f"{policy.name}@{policy.digest}" for policy, _, _ in in_force),
    )
