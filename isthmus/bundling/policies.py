"""A home's policies, for the cards that travel. Each of those stays under every rule that it had."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from isthmus.bundling.archive import Files
from isthmus.bundling.cards import ONLY_AT_A_TERMINAL
from isthmus.bundling.editing import written
from isthmus.bundling.files import HomeFiles
from isthmus.gateway.agents.card import Card, Roster
from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.config.problems import Problem
from isthmus.gateway.home.document import parse
from isthmus.gateway.home.policy_checks import check_policies
from isthmus.gateway.identity.callers import LOCAL
from isthmus.gateway.names import card_of, fits
from isthmus.gateway.policy.schema import Policy


def patterns_left(policy: Policy, cards: Mapping[str, Card]) -> list[str] | None:
    """Those of `match.agents` that fit one of `cards`. None if it is for every agent."""
    if policy.match.agents is None:
        return None
    findings = check_policies([policy], policy.overrides, Roster(cards, ()))
    unfit = {key[2] for _, (key, _, _) in findings if key[:2] == ("match", "agents") and key[2:]}
    return [pattern for at, pattern in enumerate(policy.match.agents) if at not in unfit]


def lacking_screen(card: Card, policies: Sequence[Policy], cards: Mapping[str, Card]) -> Policy | None:
    """A policy that has `card` screened by an agent which is not among `cards`."""
    for policy in policies:
        screen = policy.guard.screen_with
        if screen and card_of(screen) not in cards and patterns_left(policy, {card.name: card}) != []:
            return policy
    return None


def pack_policies(catalog: Catalog, cards: Mapping[str, Card], home: HomeFiles) -> tuple[Files, list[Problem]]:
    """The files, and a note on each that is changed or left out. Raises `CannotTravel`."""
    patterns = {policy.name: patterns_left(policy, cards) for policy in catalog.policies}
    files, notes = Files(), []
    for policy in catalog.policies:
        agents = patterns[policy.name]
        if agents == []:
            notes.append(Problem(policy.file, None, "left out, since every card that it applies to is."))
            continue
        # A link out of the home is followed: the file is known to be a policy, and leaving it out would loosen rules.
        path = home.home / policy.file
        content = home.without_secrets(home.name(path), path.read_bytes())
        overrides = [name for name in policy.overrides if patterns[name] != []]
        gone = [name for name in policy.match.agents or () if name not in (agents or ())]
        gone += [name for name in policy.overrides if name not in overrides]
        if gone:
            content = _narrowed(policy, content, agents, overrides)
            message = f"packed with all its rules, but no longer naming what is left out: {', '.join(gone)}."
            notes.append(Problem(policy.file, None, message))
        files[policy.file] = content
        notes += (Problem(policy.file, None, text, "warning") for text in _cautions(policy, catalog))
    return files, notes


def _narrowed(policy: Policy, content: bytes, agents: list[str] | None, overrides: list[str]) -> bytes:
    data = parse(policy.file, content).data
    if agents:
        data["match"] = {**data["match"], "agents": agents}
    data.pop("overrides", None)
    return written({**data, "overrides": overrides} if overrides else data)


def _cautions(policy: Policy, catalog: Catalog) -> Iterator[str]:
    groups, match = catalog.settings.auth.local_groups, policy.match
    who = f'on a desktop the caller is "{LOCAL}", in the groups under auth.local_groups'
    if not (fits([LOCAL], match.callers) and fits(groups, match.groups)):
        yield f"{who}, so this does not apply there."
        return
    if policy.allow and not (fits([LOCAL], policy.allow.callers or ()) or fits(groups, policy.allow.groups or ())):
        yield f'{who}, so "allow" shuts them out.'
    if not groups and any(budget.per == "group" for budget in policy.budgets or ()):
        yield f"{who}. There are none, so a budget per group does not apply there."
    if (policy.approval and policy.approval.when != "never") or policy.run.on_limit == "ask":
        yield ONLY_AT_A_TERMINAL
