"""The effective policy for one caller and agent, as rows to show."""

from typing import NamedTuple

from isthmus.gateway.agents.card import Card, Roster
from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.errors import UnknownAgent
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.money import dollars
from isthmus.gateway.policy.resolution import BUILT_IN, Budget, Sourced


class Row(NamedTuple):
    """One value in force, and the line that sets it."""

    key: str
    value: str
    source: str


def explain(catalog: Catalog, caller: Caller, agent: str) -> list[Row]:
    """The rules for a run that starts at `agent`. A key has one row for each value in force. Raises `UnknownAgent`."""
    if (card := catalog.card(agent)) is None:
        raise UnknownAgent(agent)
    policy = catalog.policy(caller, (agent,))
    run, guard = policy.run, policy.guard
    rows = []

    def show(key: str, otherwise: str, *values: Sourced[str] | Sourced[int] | Sourced[float] | None) -> None:
        found = [Row(key, str(each.value).removesuffix(".0"), str(each.source)) for each in values if each]
        rows.extend(found or [Row(key, otherwise, str(BUILT_IN))])

    if policy.denied:
        rows.append(Row("access", "denied", str(policy.denied)))
    elif card.unmetered and policy.unmetered.value == "deny":
        rows.append(Row("access", "denied", str(policy.unmetered.source)))
    elif card.visibility == "internal":
        rows.append(Row("access", "only through other agents", card.file))
    elif not caller.in_scope(agent):
        rows.append(Row("access", "denied", "the token's scope"))
    else:
        rows.append(Row("access", "allowed", "no policy shuts this caller out"))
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
