"""The kinds that this process can run."""

from collections.abc import Callable, Mapping
from typing import Any

from isthmus.gateway.agents.card import Card
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.jobs.kind import Kind
from isthmus.gateway.jobs.services import Services
from isthmus.gateway.json import Json
from isthmus.gateway.names import tool_of
from isthmus.gateway.tasks.parts import Message
from isthmus.gateway.tasks.task import Task


class KindRegistry(dict[str, Kind[Any]]):
    """Each `Kind` by its name. The wiring fills it."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def missing(self, card: Card) -> str | None:
        """What this process lacks to run `card` or anything that it may call."""
        seen, pending = {card.name}, [card]
        while pending:
            current = pending.pop()
            if lack := self[current.kind].missing(current):
                return lack
            for callee in map(self._services.catalog.card, current.callees):
                if callee and callee.name not in seen:
                    seen.add(callee.name)
                    pending.append(callee)
        return None

    async def route(
        self, card: Card, caller: Caller, agent: str, message: Message, allows: Callable[[str], bool]
    ) -> tuple[str, Message]:
        """The agent or `card.tool` that is to run, and the message as it will get it. Raises `Invalid`."""
        if tool := tool_of(agent):
            return agent, await self[card.kind].settle(card, caller, tool, message)
        tool, message = await self[card.kind].route(card, caller, message, allows)
        return f"{agent}.{tool}" if tool else agent, message

    def abandon(self, task: Task, steps: Mapping[str, Json] | None = None) -> None:
        """Tells a task's kind, in the background, that nobody waits for it any more."""
        services = self._services

        async def tell() -> None:
            card = await services.card_versions.card(task.card)
            stored = await services.store.steps(task.id) if steps is None else steps
            await self[card.kind].abandon(card, task, stored)

        services.in_background(tell())
