"""Trying a case against the policies, by the steps that admit a real call."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from isthmus.gateway.agents.admission import denial, supposed_call
from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.home.cases import Case, Outcome
from isthmus.gateway.identity.callers import LOCAL, Caller
from isthmus.gateway.money import dollars, from_usd
from isthmus.gateway.policy.calls import Verdicts
from isthmus.gateway.policy.combining import selecting, source_of
from isthmus.gateway.policy.resolution import Effective, Sourced


@dataclass(frozen=True)
class Result:
    """What the policies say about a case's call."""

    case: Case
    outcome: Outcome
    rule: str
    """What decided the outcome."""
    cap: Sourced[int]

    @property
    def failures(self) -> list[str]:
        case, failures = self.case, []
        if self.outcome != case.expect:
            failures.append(f"expected {case.expect}, got {self.outcome} ({self.rule})")
        if case.max_cost_usd is not None and (expected := from_usd(case.max_cost_usd)) != self.cap.value:
            failures.append(f"expected a cap of {dollars(expected)}, got {dollars(self.cap.value)} ({self.cap.source})")
        return failures


def supposed_caller(catalog: Catalog, name: str, groups: Sequence[str] | None) -> Caller:
    """Unless groups are given, `local` has those of the settings."""
    if groups is None and name == LOCAL:
        groups = catalog.settings.auth.local_groups
    return Caller(name, tuple(groups or ()))


def try_case(catalog: Catalog, case: Case) -> Result:
    caller, path = supposed_caller(catalog, case.caller, case.groups), (*case.via, case.agent)
    calls = [supposed_call(catalog.callee(agent), None, None) for agent in case.via]
    calls.append(supposed_call(catalog.callee(case.agent), case.arguments, case.hints))
    verdicts = tuple(catalog.verdicts(caller, agent, call) for agent, call in zip(path, calls, strict=True))
    policies = [catalog.policy(caller, path[:depth], verdicts[:depth]) for depth in range(1, len(path) + 1)]
    cap = min((policy.run.cost for policy in policies if policy.run.cost), key=lambda cost: cost.value)
    for outcome, rule in _obstacles(catalog, case, policies):
        return Result(case, outcome, rule, cap)
    return Result(case, "allowed", _why_allowed(catalog, caller, case.agent, verdicts[-1]), cap)


def _obstacles(catalog: Catalog, case: Case, policies: list[Effective]) -> Iterator[tuple[Outcome, str]]:
    """Denials come first, since no approval on the way would get the call through."""
    path = (*case.via, case.agent)
    root = catalog.callee(path[0])
    if root.visibility == "internal":
        yield "denied", f'{root.file}, by "visibility: internal"'
    for agent, policy in zip(path, policies, strict=True):
        if denied := denial(catalog.callee(agent), agent, case.caller, policy):
            yield "denied", str(denied.source)
    for policy in policies:
        yield from (("approval", str(rule.source)) for rule in policy.approvals_due(case.tainted))


def _why_allowed(catalog: Catalog, caller: Caller, agent: str, verdicts: Verdicts) -> str:
    reasons, applied = ["no rule denies it or holds it"], dict(verdicts)
    for policy in selecting(catalog.policies, caller, agent):
        if policy.match.condition and policy.name not in applied:
            reasons.append(f"{source_of(policy, 'match')} applies only if {policy.match.condition}")
        elif policy.overrides and applied.get(policy.name, True):
            reasons.append(f"{source_of(policy, 'overrides')} overrides {', '.join(policy.overrides)}")
    return "; ".join(reasons)
