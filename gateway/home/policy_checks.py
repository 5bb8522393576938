"""What can be wrong with policies that are each well formed: names that fit nothing, and values that never win."""

import re
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from isthmus.gateway.agents.card import Roster
from isthmus.gateway.config.problems import Finding, quoted, suggestion
from isthmus.gateway.home.cycles import cycles
from isthmus.gateway.names import card_of, fits
from isthmus.gateway.policy.combining import looseness, source_of
from isthmus.gateway.policy.resolution import Selector
from isthmus.gateway.policy.schema import Policy

_WHEN = ("always", "tainted", "never")
_GLOB = re.compile(r"[*?\[]")


def check_policies(
    policies: Sequence[Policy], broken: Collection[str], roster: Roster
) -> Iterator[tuple[Policy, Finding]]:
    """`broken` names the policies whose own faults are already reported."""
    by_name = {policy.name: policy for policy in policies}
    for policy in policies:
        for finding in (*_check_names(policy, {*by_name, *broken}, roster), *_check_condition(policy, roster)):
            yield policy, finding
    loops = list(cycles({policy.name: policy.overrides for policy in policies}))
    for loop in loops:
        message = f"policies cannot override each other in a circle: {' -> '.join(loop)}. Remove one link."
        yield by_name[loop[0]], (("overrides",), message, "error")
    if not loops and not broken:
        for policy in policies:
            for finding in _check_effect(policy, policies, roster):
                yield policy, finding


def _check_names(policy: Policy, policies: Collection[str], roster: Roster) -> Iterator[Finding]:
    if not policy.rules:
        yield (
            (),
            'this policy sets nothing. Add a rule, such as "run: {max_cost_usd: 0.50}", or delete the file.',
            "error",
        )
    for at, pattern in enumerate(policy.match.agents or ()):
        if fault := _unmatched(pattern, roster):
            yield ("match", "agents", at), f"{quoted(pattern)} fits no agent: {fault}", "error"
    for at, name in enumerate(policy.overrides):
        if name not in policies:
            advice = suggestion(name, policies) or " Name its file, without the folder or the extension."
            yield ("overrides", at), f"there is no policy named {quoted(name)}.{advice}", "error"
    if (screen := policy.guard.screen_with) and (fault := roster.fault(screen)):
        yield ("guard", "screen_with"), fault, "error"


def _check_condition(policy: Policy, roster: Roster) -> Iterator[Finding]:
    match = policy.match
    if match.arguments and not (match.agents or match.hints):
        message = 'this also applies to every call that lacks these arguments, to any agent. Add "agents" to "match".'
        yield ("match", "arguments"), message, "warning"
    cards = [roster.cards.get(card_of(agent)) for agent in _agents(policy, roster)]
    if match.hints and match.agents and all(card and not card.has_tools for card in cards):
        yield ("match", "hints"), 'only the tools of an mcp card have hints, and "agents" names no such card.', "error"


def _unmatched(pattern: str, roster: Roster) -> str | None:
    if not _GLOB.search(pattern):
        return roster.fault(pattern, whole=True)
    if fits((*roster.cards, *roster.broken), (pattern,)):
        return None
    # A server's tools are not known until it runs, so it is enough that the pattern could go on to name one.
    servers = [f"{name}." for name, card in roster.cards.items() if card.has_tools]
    servers += [f"{name}." for name in roster.broken]
    starts = [pattern[: end.end()] for end in re.finditer(r"[.*?\]]", pattern)]
    if any(fnmatchcase(server, start) for server in servers for start in starts):
        return None
    return f"no card has such a name.{roster.nearest(_GLOB.sub('', pattern))}"


def _check_effect(policy: Policy, policies: Sequence[Policy], roster: Roster) -> Iterator[Finding]:
    agents = _agents(policy, roster)
    above = [other for other in policies if other is not policy and _covers(other, policy, agents)]
    for key, value in policy.rules.items():
        path = tuple(key.split("."))
        if winner := next((other for other in above if policy.name in other.overrides and key in other.rules), None):
            message = f'"{key}" never takes effect: {source_of(winner, key)} overrides it wherever it applies.'
            yield path, message, "warning"
            continue
        # Whom a policy allows is moot while another denies everyone.
        rival, mine = ("deny", False) if key == "allow" else (key, value)
        blockers = [
            other
            for other in above
            if rival in other.rules
            and _stricter(rival, other.rules[rival], mine)
            and not any(_frees(third, other, rival, mine, agents, roster) for third in policies)
        ]
        if blockers:
            names = ", ".join(dict.fromkeys([*policy.overrides, *(other.name for other in blockers)]))
            fix = f'"overrides: [{names}]"' + (' and "deny: false"' if key == "allow" else "")
            subject = f'part of "{key}"' if isinstance(value, tuple) and len(value) > 1 else f'"{key}"'
            message = (
                f"{subject} never takes effect: {source_of(blockers[0], rival)} is stricter, and applies wherever "
                f"this does. To loosen that, write {fix} here."
            )
            yield path, message, "warning"


def _agents(policy: Policy, roster: Roster) -> set[str]:
    """The cards that it selects. A pattern for tools stands for itself."""
    agents: set[str] = set()
    for pattern in policy.match.agents or ("*",):
        agents.update([name for name in roster.cards if fits((name,), (pattern,))] or [pattern])
    return agents


def _covers(other: Policy, policy: Policy, agents: Collection[str]) -> bool:
    """Whether `other` matches every call that `policy` does."""
    if other.match.condition not in ("", policy.match.condition):
        return False
    for wide, narrow in ((other.match.callers, policy.match.callers), (other.match.groups, policy.match.groups)):
        if wide is not None and (narrow is None or not all(fits((name,), wide) for name in narrow)):
            return False
    return all(Selector(other.match.agents).selects("", (), agent) for agent in agents)


def _frees(third: Policy, blocker: Policy, key: str, value: Any, agents: Collection[str], roster: Roster) -> bool:
    """Whether `third` can take `blocker` out of the way of `value`, for some call to one of `agents`."""
    if blocker.name not in third.overrides or key not in third.rules or _stricter(key, third.rules[key], value):
        return False
    freed = _agents(third, roster)
    if key.startswith("run."):
        # A looser root leaves room for a limit on one of its children.
        freed = roster.reach(freed)
    return not {card_of(agent) for agent in freed}.isdisjoint(card_of(agent) for agent in agents)


def _stricter(key: str, theirs: Any, mine: Any) -> bool:
    """Whether, with both in force, `theirs` leaves all or part of `mine` without effect."""
    match key:
        case "guard.prompt" | "guard.screen_with":
            return False
        case "deny":
            return bool(theirs and not mine)
        case "approval":
            idle = mine.by_caller and (mine.when == "never" or not mine.by)
            return idle and _WHEN.index(theirs.when) < _WHEN.index(mine.when)
        case "models":
            return any(not any(_may_meet(model, allowed) for allowed in theirs) for model in mine)
        case "budgets":
            return any(
                (one.per, one.period) == (other.per, other.period) and other.max_cost_usd < one.max_cost_usd
                for one in mine
                for other in theirs
            ) or (not mine and bool(theirs))
    return bool(looseness(key, theirs) < looseness(key, mine))


def _may_meet(one: str, other: str) -> bool:
    """Whether some name might fit both patterns."""
    if not _GLOB.search(one) or not _GLOB.search(other):
        return fits((one,), (other,)) or fits((other,), (one,))
    first, second = _GLOB.split(one)[0], _GLOB.split(other)[0]
    return first.startswith(second) or second.startswith(first)
