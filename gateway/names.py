"""An agent's name is a card's, or `card.tool` for one tool of an `mcp` card."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase


def card_of(agent: str) -> str:
    return agent.partition(".")[0]


def tool_of(agent: str) -> str | None:
    return agent.partition(".")[2] or None


def is_glob(agent: str) -> bool:
    return "*" in agent or "?" in agent


def covers(listed: Iterable[str], agent: str) -> bool:
    """Whether a card that lists these agents, whole cards and globs of tools may call `agent`."""
    return any(each in (agent, card_of(agent)) or (is_glob(each) and fnmatchcase(agent, each)) for each in listed)


def fits(names: Iterable[str], patterns: Sequence[str] | None) -> bool:
    """Whether any name fits any pattern. No list of patterns at all fits everything."""
    # The plain comparison is for names with brackets in them, which as globs would not match themselves.
    return patterns is None or any(name == glob or fnmatchcase(name, glob) for name in names for glob in patterns)
