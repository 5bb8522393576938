"""What only a server's own list shows to be wrong in a home: tools and arguments that it does not have."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from isthmus.gateway.agents.card import Card
from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.agents.offers import Ability
from isthmus.gateway.config.problems import Key, Problem, Severity, quoted, suggestion
from isthmus.gateway.home.argument_names import names_instead
from isthmus.gateway.home.document import Document, parse
from isthmus.gateway.home.listing import list_home
from isthmus.gateway.home.text import Unreadable
from isthmus.gateway.names import card_of, fits, tool_of
from isthmus.gateway.policy.schema import Policy

Served = Mapping[str, Sequence[Ability]]
"""Every tool of each server that has been reached, exposed or not, by the name of its card."""

_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class ToolProblem:
    """A problem, and the cards of the servers whose tools show it."""

    problem: Problem
    servers: tuple[str, ...]


@dataclass(frozen=True)
class _Mention:
    """A place that names an agent, or a glob of agents."""

    file: str
    key: Key
    pattern: str
    effect: str = ""
    """What follows if it fits nothing."""


def check_tools(
    home: Path, catalog: Catalog, served: Served, named_by: Callable[[Card], Mapping[Key, str]]
) -> list[ToolProblem]:
    """Says nothing of a server that is not in `served`. It reads files, to find the lines."""
    found = []
    for mention in _mentions(home, catalog, named_by):
        servers = _servers(mention.pattern, catalog)
        if servers and all(name in served for name in servers) and (fault := _fault(mention, servers, catalog, served)):
            # What one caller's account is offered need not be all that there is.
            certain = not any(catalog.cards[name].has_accounts for name in servers)
            severity: Severity = "error" if certain else "warning"
            found.append(ToolProblem(document_of(home, mention.file).problem(mention.key, fault, severity), servers))
    for policy in catalog.policies:
        found += _unknown_arguments(home, policy, catalog, served)
    return sorted(found, key=lambda each: (each.problem.file, each.problem.line or 0))


def _mentions(home: Path, catalog: Catalog, named_by: Callable[[Card], Mapping[Key, str]]) -> Iterator[_Mention]:
    for card in catalog.cards.values():
        for key, pattern in named_by(card).items():
            yield _Mention(card.file, key, pattern)
    for policy in catalog.policies:
        for at, pattern in enumerate(policy.match.agents or ()):
            yield _Mention(policy.file, ("match", "agents", at), pattern, ", so this policy does not apply to it")
        if screen := policy.guard.screen_with:
            yield _Mention(policy.file, ("guard", "screen_with"), screen)
    if agent := catalog.settings.a2a.default_agent:
        for file in list_home(home).settings[:1]:
            yield _Mention(file, ("a2a", "default_agent"), agent)


def _servers(pattern: str, catalog: Catalog) -> tuple[str, ...]:
    """The cards whose tools `pattern` could name. There are none if it names a card."""
    if fits(catalog.cards, (pattern,)):
        return ()
    servers = [name for name, card in catalog.cards.items() if card.has_tools]
    starts = [pattern[: end.end()] for end in re.finditer(r"[.*?\]]", pattern)]
    return tuple(name for name in servers if any(fnmatchcase(f"{name}.", start) for start in starts))


def _fault(mention: _Mention, servers: Sequence[str], catalog: Catalog, served: Served) -> str | None:
    pattern = mention.pattern
    tools = [f"{name}.{tool.name}" for name in servers for tool in served[name]]
    exposed = [agent for agent in tools if catalog.cards[card_of(agent)].tool_fault(tool_of(agent) or "") is None]
    if fits(exposed, (pattern,)):
        return None
    if hidden := next((agent for agent in tools if fits((agent,), (pattern,))), None):
        file = catalog.cards[card_of(hidden)].file
        return f'{quoted(pattern)} fits only tools that are not under "expose" in {file}{mention.effect}.'
    whose = f"the server of {' or '.join(map(quoted, servers))}"
    verb = "fits no" if _WILDCARD.search(pattern) else "is not a"
    advice = _nearest(pattern, tools, own=mention.file == catalog.cards[servers[0]].file)
    return f"{quoted(pattern)} {verb} tool of {whose}{mention.effect}.{advice}"


def _nearest(pattern: str, tools: Sequence[str], *, own: bool) -> str:
    """Tools are compared without their card's name, which would make any two look alike. Its `own` card omits that."""
    by_name = {tool_of(agent) or "": agent for agent in reversed(tools)}
    near = suggestion(_WILDCARD.sub("", tool_of(pattern) or pattern), by_name)
    if meant := next((name for name in by_name if near.endswith(f" {quoted(name)}?")), None):
        return f" Did you mean {quoted(meant if own else by_name[meant])}?"
    listed = ", ".join(map(quoted, sorted(by_name)[:8]))
    return f" It has {listed}{' and more' if len(by_name) > 8 else ''}." if by_name else " It has no tools."


def _unknown_arguments(home: Path, policy: Policy, catalog: Catalog, served: Served) -> Iterator[ToolProblem]:
    """Says nothing if the policy also matches an agent whose arguments are not known."""
    if not policy.match.arguments:
        return
    patterns = policy.match.agents or ("*",)
    whole = [card for card in catalog.cards.values() if fits((card.name,), patterns)]
    servers = {card.name for card in whole if card.has_tools}
    servers.update(name for pattern in patterns for name in _servers(pattern, catalog))
    schemas = [card.input_schema for card in whole if not card.has_tools]
    if None in schemas or not all(name in served for name in servers):
        return
    for name in sorted(servers):
        schemas += [tool.input_schema for tool in served[name] if fits((name, f"{name}.{tool.name}"), patterns)]
    for argument in policy.match.arguments if schemas else ():
        instead = [names_instead(schema, argument) for schema in schemas]
        if None not in instead:
            advice = suggestion(argument, [name for names in instead for name in names or ()])
            message = f"nothing that this policy matches has an argument {quoted(argument)}.{advice}"
            problem = document_of(home, policy.file).problem(("match", "arguments", argument), message, "warning")
            yield ToolProblem(problem, tuple(sorted(servers)))


def document_of(home: Path, file: str) -> Document:
    """For the lines of a file, which a catalog does not keep."""
    try:
        return parse(file, (home / file).read_bytes())
    except (OSError, Unreadable):
        return Document(file)  # It has been edited since the catalog was read.
