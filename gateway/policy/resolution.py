"""What the policies resolve to for one call: the rules in force, each with the line that set it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from msgspec import Struct

from isthmus.gateway.names import card_of, fits
from isthmus.gateway.policy.schema import OnLimit, Per, Period, Policy

T = TypeVar("T")

APPROVAL_STEP = "~approval:"


@dataclass(frozen=True, slots=True)
class Source:
    """The line of a policy that set a value."""

    file: str
    line: int
    qualifier: str = ""
    """Follows the agent's name in a sentence, if the rule holds only for some of its calls."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.file else "the built-in default"


BUILT_IN = Source("", 0)


@dataclass(frozen=True)
class Sourced(Generic[T]):
    """A value, with the line that set it."""

    value: T
    source: Source


class Selector(Struct, frozen=True):
    """Who calls whom, as a policy's `match` has it, in a form that can be stored."""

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
    condition: str = ""
    """If it counts only some calls: its policy's `Match.condition`."""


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
    conditional: bool = False
    """The call has not been looked at, and its arguments or hints may change these rules."""

    def approvals_due(self, tainted: bool) -> list[ApprovalRule]:
        return [rule for rule in self.approvals if rule.when == "always" or tainted]

    def model_refused(self, model: str) -> Source | None:
        return next((listed.source for listed in self.models if not fits((model,), listed.value)), None)
