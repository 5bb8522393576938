"""The effective policy for one caller and agent, as rows to show."""

from typing import NamedTuple

from isthmus.gateway.agents.admission import denial
from isthmus.gateway.agents.card import Card, Roster
from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.errors import UnknownAgent
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.money import dollars
from isthmus.gateway.policy.calls import Call, Verdicts
from isthmus.gateway.policy.combining import selecting, source_of
from isthmus.gateway.policy.resolution import BUILT_IN, Budget, Effective, Sourced
from isthmus.gateway.policy.schema import Policy

_FITS = {True: "yes", False: "no", None: "cannot be compared, so it applies and loosens nothing"}


class Row(NamedTuple):
    """One value in force, and the line that sets it."""

    key: str
    value: str
    source: str


def explain(catalog: Catalog, caller: Caller, agent: str, call: Call | None = None) -> list[Row]:
    """The rules for a run that starts at `agent`. A key has one row for each value in force. Raises `UnknownAgent`.

    Without a `call`, they are followed by what each conditional policy would change, and when.
    """
    if (card := catalog.card(agent)) is None:
        raise UnknownAgent(agent)

    def rows_under(verdicts: Verdicts) -> list[Row]:
        policy = catalog.policy(caller, (agent,), (verdicts,))
        return [_access(card, caller, agent, policy), *_values(catalog, card, policy)]

    conditional = [
        each for each in selecting(catalog.conditional, caller, agent) if card.has_tools or not each.match.hints
    ]
    if call:
        judged = (_condition(each, f": {_FITS[call.fits(each.match)]}") for each in conditional)
        return [*rows_under(catalog.verdicts(caller, agent, call)), *judged]
    usual = rows_under(())
    rows = list(usual)
    for each in conditional:
        changed = [row for row in rows_under(((each.name, not each.match.hints),)) if row not in usual]
        rows += [
            _condition(each, ""),
            *(row._replace(value=f"{row.value}, if {each.match.condition}") for row in changed),
        ]
    return rows


def _condition(policy: Policy, finding: str) -> Row:
    key = "match.arguments" if policy.match.arguments else "match.hints"
    return Row(key, policy.match.condition + finding, str(source_of(policy, key)))


def _access(card: Card, caller: Caller, agent: str, policy: Effective) -> Row:
    if denied := denial(card, agent, caller.name, policy):
        return Row("access", "denied", str(denied.source))
    if card.visibility == "internal":
        return Row("access", "only through other agents", card.file)
    if not caller.in_scope(agent):
        return Row("access", "denied", "the token's scope")
    return Row("access", "allowed", "no policy shuts this caller out")


def _values(catalog: Catalog, card: Card, policy: Effective) -> list[Row]:
    run, guard = policy.run, policy.guard
    rows = []

    def show(key: str, otherwise: str, *values: Sourced[str] | Sourced[int] | Sourced[float] | None) -> None:
        found = [Row(key, str(each.value).removesuffix(".0"), str(each.source)) for each in values if each]
        rows.extend(found or [Row(key, otherwise, str(BUILT_IN))])

    show("run.max_cost_usd", "no limit", run.cost and Sourced(dollars(run.cost.value), run.cost.source))
    show("run.max_total_tokens", "no limit", run.tokens)
    show("run.max_turns", "no limit", run.turns)
    show("run.max_seconds", "no limit", run.seconds)
    rows.append(Row("run.on_limit", run.on_limit.value, str(run.on_limit.source)))
    rows.append(Row("run.unmetered", policy.unmetered.value, str(policy.unmetered.source)))
    rows += [Row("unmetered", unseen(each), each.file) for each in _reached(catalog, card) if each.unmetered]
    show("budgets", "none", *(Sourced(_budget(budget), budget.source) for budget in policy.budgets))
    show("rate.requests_per_minute", "no limit", *(rate.requests_per_minute for rate in policy.rates))
    show("rate.concurrent_runs", "no limit", *(rate.concurrent_runs for rate in policy.rates))
    show("models", "any", *(Sourced(", ".join(each.value) or "none", each.source) for each in policy.models))
    rows.append(Row("guard.injection", guard.injection.value, str(guard.injection.source)))
    rows.append(Row("guard.secrets", guard.secrets.value, str(guard.secrets.source)))
    show("guard.prompt", "nothing added", *guard.prompts)
    show("guard.screen_with", "none", *guard.screens)
    approvals = (Sourced(f"{a.when}, by {' or '.join((*a.by, 'an admin'))}", a.source) for a in policy.approvals)
    show("approval", "never", *approvals)
    if policy.approvers:
        rows.append(Row("approvers", ", ".join(policy.approvers), "every approval.by: they grant more and sign off"))
    if policy.not_self:
        rows.append(Row("approval.self", "false: nobody approves a run of their own", str(policy.not_self)))
    return rows


def _budget(budget: Budget) -> str:
    payers = "all together" if budget.per == "all" else f"each {budget.per}"
    warning = "" if budget.warn_at is None else f", with a warning at {dollars(budget.warn_at)}"
    return f"{dollars(budget.limit)} per {budget.period} for {payers}{warning}"


def unseen(card: Card) -> str:
    return f'The cap cannot see what "{card.name}" spends. {card.unmetered}'


def _reached(catalog: Catalog, card: Card) -> list[Card]:
    names = Roster(catalog.cards, ()).reach([card.name])
    return [each for name, each in catalog.cards.items() if name in names]
