"""What a policy file may say."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from isthmus.gateway.config.values import (
    AnyCase,
    Conflict,
    Count,
    Duration,
    Filled,
    Flag,
    Fraction,
    Name,
    Names,
    OrOff,
    Prose,
    Section,
    Several,
    Usd,
)
from isthmus.gateway.policy.conditions import Condition

Patterns = Annotated[Names, Filled]
Per = Literal["caller", "group", "agent", "all"]
Period = Literal["hour", "day", "month"]
OnLimit = Literal["stop", "ask"]
Hint = Literal["destructive", "writes", "read_only", "idempotent", "open_world"]
Hints = Several[Annotated[Hint, AnyCase]]


class Match(Section):
    agents: Patterns | None = Field(
        default=None, description="Cards or `card.tool`, as names or globs. A card covers its tools."
    )
    callers: Patterns | None = Field(default=None, description="Callers, as names or globs.")
    groups: Patterns | None = Field(default=None, description="Groups, as names or globs. The caller must be in one.")
    arguments: dict[Name, Condition] | None = Field(
        default=None, description="Tests of the call's arguments, by name. `a.b` is `b` under `a`. All must hold."
    )
    hints: Annotated[Hints, Filled] | None = Field(
        default=None,
        description="What an MCP tool says of itself: any of `destructive`, `writes`, `read_only`, `idempotent` and "
        "`open_world`. Such a policy can only tighten.",
    )

    @model_validator(mode="after")
    def _names_an_argument(self) -> Self:
        if self.arguments == {}:
            raise Conflict("arguments", "is empty. Add a test, such as {amount: {gt: 100}}, or remove the key.")
        return self

    @cached_property
    def condition(self) -> str:
        """What it asks of a call beside who makes it to whom, for people. Empty if nothing."""
        tests = [condition.described(name) for name, condition in sorted((self.arguments or {}).items())]
        return " and ".join([*tests, *([f"the tool's hints say {' or '.join(self.hints)}"] if self.hints else [])])


class Allow(Section):
    callers: Names = Field(default=(), description="Callers that may call, as names or globs.")
    groups: Names = Field(default=(), description="Groups whose members may call, as names or globs.")

    @model_validator(mode="after")
    def _names_somebody(self) -> Self:
        if not self.callers and not self.groups:
            raise ValueError('names nobody. Add "callers" or "groups", or write "deny: true".')
        return self


class RunRules(Section):
    max_cost_usd: Usd | None = Field(
        default=None, description="The most that a run may cost. Where no policy says: 0.50."
    )
    max_total_tokens: Count | None = Field(default=None, description="The most input and output tokens in a run.")
    max_turns: Count | None = Field(default=None, description="The most turns in a run.")
    max_seconds: Duration | None = Field(default=None, description="The most working time. Where no policy says: 900.")
    on_limit: Annotated[OnLimit, AnyCase] | None = Field(
        default=None, description="`ask` pauses at a limit for an approver to grant more. Where no policy says: `stop`."
    )
    unmetered: Annotated[Literal["deny", "allow"], AnyCase] | None = Field(
        default=None,
        description="Whether agents that can spend where the cap cannot see may be called. "
        "Where no policy says: `allow`.",
    )


class BudgetRule(Section):
    per: Annotated[Per, AnyCase] = Field(
        description="One budget for each caller, for each group, for each agent, or for all together."
    )
    period: Annotated[Period, AnyCase] = Field(description="When it starts afresh, by the UTC calendar.")
    max_cost_usd: Usd = Field(description="The most that may be spent in one period.")
    warn_at: Fraction | None = Field(
        default=None, description="Warns, once a period, when this fraction of it has been spent, such as 0.8."
    )


class RateRules(Section):
    requests_per_minute: Count | None = Field(
        default=None, description="The most requests from one caller in a minute."
    )
    concurrent_runs: Count | None = Field(
        default=None, description="The most runs that one caller has working at once."
    )


class GuardRules(Section):
    injection: Annotated[Literal["block", "flag", "off"], OrOff] | None = Field(
        default=None,
        description="What to do with text that tries to take over an agent. Where no policy says: `block`.",
    )
    secrets: Annotated[Literal["redact", "flag", "off"], OrOff] | None = Field(
        default=None, description="What to do with keys and tokens in output. Where no policy says: `redact`."
    )
    prompt: Prose | None = Field(default=None, description="Text added to the guard prompt.")
    screen_with: Name | None = Field(default=None, description="A card that also screens input, paid for by the run.")


class ApprovalRules(Section):
    when: Annotated[Literal["always", "tainted", "never"], AnyCase] = Field(
        default="always",
        description="`tainted` holds a call only once its run has read flagged text or outside content.",
    )
    by: Names = Field(default=(), description="Groups whose members may approve. Admins always may.")
    by_caller: Flag = Field(
        default=True, alias="self", description="`false` keeps everyone, admins too, from approving a run of their own."
    )


class Policy(Section):
    """Rules for the calls that `match` selects. Every matching policy applies, and the strictest value wins."""

    match: Match = Field(
        default_factory=Match, description="The calls that it applies to: those that fit every key given. Default: all."
    )
    overrides: Names = Field(
        default=(), description="Policies, by file name without extension, whose values this replaces."
    )
    allow: Allow | None = Field(default=None, description="Only these callers, and members of these groups, may call.")
    deny: Flag | None = Field(
        default=None, description="`true` lets nobody call. `false`, with `overrides`, lifts that."
    )
    run: RunRules = Field(default_factory=RunRules, description="Limits on a task and all the tasks under it.")
    budgets: Several[BudgetRule] | None = Field(default=None, description="Limits on spending over time, across runs.")
    rate: RateRules = Field(default_factory=RateRules, description="Limits on how fast runs are started.")
    models: Names | None = Field(default=None, description="The models that may be used, as names or globs.")
    guard: GuardRules = Field(default_factory=GuardRules, description="Screening and redaction.")
    approval: ApprovalRules | None = Field(default=None, description="Holds calls until a person approves them.")

    name: SkipJsonSchema[str] = ""
    """Its file's name without the extension."""
    file: SkipJsonSchema[str] = ""
    digest: SkipJsonSchema[str] = ""
    lines: SkipJsonSchema[dict[str, int]] = Field(default={})
    """Where each key is written, by its dotted path: `run.max_turns`, `budgets.0`."""

    @model_validator(mode="after")
    def _allows_or_denies(self) -> Self:
        if self.deny and self.allow:
            raise Conflict("deny", 'shuts out everyone, even those under "allow". Keep one of them.')
        return self

    @model_validator(mode="after")
    def _suits_its_condition(self) -> Self:
        if self.match.hints and self.overrides:
            raise Conflict("overrides", 'cannot go with "match.hints": a server\'s word may only tighten the rules.')
        if self.match.condition and any(key.startswith("rate.") for key in self.rules):
            raise Conflict("rate", "cannot depend on arguments or hints, as it is counted first. Give it its own file.")
        return self

    @cached_property
    def rules(self) -> dict[str, Any]:
        """The values that it names, by dotted key. Each is what `overrides` replaces as one."""
        rules = {key: getattr(self, key) for key in ("allow", "deny", "budgets", "models", "approval")}
        for section in ("run", "rate", "guard"):
            rules |= {f"{section}.{key}": value for key, value in getattr(self, section)}
        return {key: value for key, value in rules.items() if value is not None}
