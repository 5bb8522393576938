"""The cards of a home while it is being checked."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from isthmus.gateway.agents.cards import Card, McpCard
from isthmus.gateway.config.problems import quoted, suggestion
from isthmus.gateway.names import fits


@dataclass(frozen=True)
class Roster:
    cards: Mapping[str, Card]
    broken: Collection[str]
    """Cards whose own faults are already reported, so naming one is not another fault."""

    def fault(self, agent: str, *, whole: bool = False) -> str | None:
        """Why `agent` cannot be called. With `whole`, an `mcp` card may stand for all of its tools."""
        name, dot, tool = agent.partition(".")
        if name in self.broken:
            return None
        if (card := self.cards.get(name)) is None:
            return f"there is no card named {quoted(name)}.{self.nearest(name)}"
        if not isinstance(card, McpCard):
            return f'only an mcp card has tools, and "{name}" is of kind {card.kind}. Write "{name}".' if dot else None
        if not tool:
            return None if whole and not dot else f'"{name}" is a set of tools. Name one of them, as "{name}.TOOL".'
        if re.search(r"[*?]", tool):
            return f'a glob cannot be called. Name each tool, or write "{name}" for all of them.'
        if not fits((tool,), card.expose):
            return f'{quoted(tool)} is not under "expose" in {card.file}.{suggestion(tool, card.expose or ())}'
        return None

    def nearest(self, name: str) -> str:
        card, joined, tool = name.partition("__")
        if joined and card in self.cards:
            return f" Did you mean {quoted(f'{card}.{tool}')}?"
        return suggestion(name, self.cards)

    def reach(self, agents: Collection[str], not_through: Collection[str] = ()) -> set[str]:
        """`agents`, and all that they may call in turn."""
        reached, pending = set(agents), list(agents)
        while pending:
            if (card := self.cards.get(pending.pop())) and card.name not in not_through:
                pending += [callee for callee in card.callees if callee not in reached]
                reached.update(card.callees)
        return reached
