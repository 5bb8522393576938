"""How policies combine into the rules for one call. Pure: no files, clock or store.

Every matching policy applies. A value drops out only when another matching policy names the same key and lists its
policy under `overrides`. That is not inherited along a chain: whoever loosens a file has to name it.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Generic, Literal, TypeVar

from msgspec import Struct

from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.money import from_usd
from isthmus.gateway.names import card_of, fits
from isthmus.gateway.policy.schema import OnLimit, Per, Period, Policy

T = TypeVar("T")

APPROVAL_STEP = "~approval:"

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


@dataclass(frozen=True, slots=True)
class Source:
    """The line of a policy that set a value."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.file else "the built-in default"


BUILT_IN = Source("", 0)


@dataclass(frozen=True)
class Sourced(Generic[T]):
    """A value, with the line that set it."""

    value: T
    source: Source


class Selector(Struct, frozen=True):
    """A policy's `match`, in a form that can be stored."""

    agents: tuple[str, ...] | None = None
    callers: tuple[str, ...] | None = None
    groups: tuple[str, ...] | None = None

    @classmethod
    def of(cls, policy: Policy) -> Selector:
        return cls(policy.match.agents, policy.match.callers, policy.match.groups)

    def selects(self, caller_name: str, groups: Iterable[str], agent: str) -> bool:
        return (
            fits((agent, card_of(agent)), self.agents)
            and fits((caller_name,), self.callers)
            and fits(groups, self.groups)
        )


@dataclass(frozen=True, slots=True)
class RunLimits:
    """The limits on a task and all the tasks under it."""

    cost: Sourced[int] | None
    """Billionths of a dollar."""
    tokens: Sourced[int] | None
    turns: Sourced[int] | None
    seconds: Sourced[float] | None
    on_limit: Sourced[OnLimit]


@dataclass(frozen=True, slots=True)
class Guard:
    """The guard settings in force."""

    injection: Sourced[str]
    secrets: Sourced[str]
    prompts: tuple[Sourced[str], ...]
    screens: tuple[Sourced[str], ...]


@dataclass(frozen=True, slots=True)
class Budget:
    """A limit on spending in a period."""

    policy: str
    selector: Selector
    per: Per
    period: Period
    limit: int
    source: Source
    warn_at: int | None = None
    """The amount at which it warns."""


@dataclass(frozen=True, slots=True)
class Rate:
    """One policy's limits on starting runs."""

    policy: str
    selector: Selector
    requests_per_minute: Sourced[int] | None
    concurrent_runs: Sourced[int] | None


@dataclass(frozen=True, slots=True)
class ApprovalRule:
    """When a call waits for approval, and whose."""

    when: Literal["always", "tainted"]
    by: tuple[str, ...]
    source: Source

    @property
    def step(self) -> str:
        """Where its decision is stored. Rules that name the same groups share one."""
        return APPROVAL_STEP + ",".join(self.by)


@dataclass(frozen=True, slots=True)
class Effective:
    """All the rules for one call, once the matching policies have been combined."""

    denied: Source | None
    """The `allow` or `deny` that shuts this caller out."""
    run: RunLimits
    unmetered: Sourced[str]
    """Whether agents that can spend unseen may be called."""
    guard: Guard
    budgets: tuple[Budget, ...]
    rates: tuple[Rate, ...]
    approvals: tuple[ApprovalRule, ...]
    approvers: tuple[str, ...]
    """The groups that may sign off a result or raise a limit, beside admins: every rule's, whatever its `when`."""
    not_self: Source | None
    """The `approval.self: false` that keeps the run's own caller from approving anything here."""
    models: tuple[Sourced[tuple[str, ...]], ...]
    """A model must fit every list."""
    policies: tuple[str, ...]
    """`name@digest` of each policy that matched."""

    def approvals_due(self, tainted: bool) -> list[ApprovalRule]:
        return [rule for rule in self.approvals if rule.when == "always" or tainted]

    def model_refused(self, model: str) -> Source | None:
        return next((listed.source for listed in self.models if not fits((model,), listed.value)), None)


def looseness(key: str, value: Any) -> Any:
    """Orders the values of a key that has one winner: the lowest is the strictest."""
    return _STRICTEST_FIRST[key].index(value) if key in _STRICTEST_FIRST else value


def standing(policies: Iterable[Policy], caller: Caller, agent: str) -> tuple[tuple[str, bool], ...]:
    """All that the rules take from a caller and an agent: which policies match, and whether each one's `allow` does."""
    return tuple(
        (policy.name, "allow" in policy.rules and _is_allowed(policy.rules["allow"], caller))
        for policy in policies
        if Selector.of(policy).selects(caller.name, caller.groups, agent)
    )


def _is_allowed(allow: Any, caller: Caller) -> bool:
    return fits((caller.name,), allow.callers) or fits(caller.groups, allow.groups)


def resolve(policies: Iterable[Policy], caller: Caller, agent: str) -> Effective:
    """The rules for a root task."""
    return _effective(_in_force(policies, caller, agent), caller)


def resolve_child(policies: Iterable[Policy], caller: Caller, agent: str, parent: Effective) -> Effective:
    """The rules for a task under another. Its `run` limits are on top of those of the tasks above it."""
    in_force = _in_force(policies, caller, agent)
    own = _effective(in_force, caller)
    aimed = [(policy, rules) for policy, rules in in_force if policy.match.agents is not None]
    # A broader policy's `stop` still wins over an `ask` that is aimed at the child.
    on_limit = own.run.on_limit if _values(aimed, "run.on_limit") else parent.run.on_limit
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


_InForce = list[tuple[Policy, dict[str, Sourced[Any]]]]


def _in_force(policies: Iterable[Policy], caller: Caller, agent: str) -> _InForce:
    """Each matching policy, with those of its values that no other overrides."""
    matching = [policy for policy in policies if Selector.of(policy).selects(caller.name, caller.groups, agent)]
    replaced = {(name, key) for policy in matching for name in policy.overrides for key in policy.rules}
    in_force: _InForce = []
    for policy in sorted(matching, key=lambda policy: policy.name):
        kept = [key for key in policy.rules if (policy.name, key) not in replaced]
        in_force.append((policy, {key: Sourced(policy.rules[key], source_of(policy, key)) for key in kept}))
    return in_force


def source_of(policy: Policy, key: str) -> Source:
    return Source(policy.file, policy.lines.get(key) or policy.lines.get(key.partition(".")[0], 1))


def _values(in_force: _InForce, key: str) -> list[Sourced[Any]]:
    return [rules[key] for _, rules in in_force if key in rules]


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
        return _strictest(key, values) if (values := _values(in_force, key)) else fallback.get(key)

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


def _effective(in_force: _InForce, caller: Caller) -> Effective:
    defaults = {key: Sourced[Any](value, BUILT_IN) for key, value in _DEFAULTS.items()}
    on_limit, unmetered, injection, secrets = (
        _strictest(key, _values(in_force, key) or [defaults[key]])
        for key in ("run.on_limit", "run.unmetered", "guard.injection", "guard.secrets")
    )
    budgets: list[Budget] = []
    rates: list[Rate] = []
    for policy, rules in in_force:
        selector = Selector.of(policy)
        for at, rule in enumerate(rules["budgets"].value if "budgets" in rules else ()):
            source = source_of(policy, f"budgets.{at}")
            warn_at = from_usd(rule.max_cost_usd * rule.warn_at) if rule.warn_at else None
            limit = from_usd(rule.max_cost_usd)
            budgets.append(Budget(policy.name, selector, rule.per, rule.period, limit, source, warn_at))
        per_minute, at_once = rules.get("rate.requests_per_minute"), rules.get("rate.concurrent_runs")
        if per_minute or at_once:
            rates.append(Rate(policy.name, selector, per_minute, at_once))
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
        approvers=tuple(dict.fromkeys(group for rule in _values(in_force, "approval") for group in rule.value.by)),
        not_self=next((rule.source for rule in _values(in_force, "approval") if not rule.value.by_caller), None),
        models=tuple(_values(in_force, "models")),
        policies=tuple(f"{policy.name}@{policy.digest}" for policy, _ in in_force),
    )
