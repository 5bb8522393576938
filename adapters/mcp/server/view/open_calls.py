"""The calls that have not returned yet. A view knows only its call's arguments, and finds its task here."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from isthmus.adapters.mcp.server.exchange import Exchange
from isthmus.gateway.json import Json


@dataclass(eq=False)
class OpenCall:
    """A call to a card's tool, and the task that it started."""

    exchange: Exchange
    tool: str
    arguments: dict[str, Json]
    task_id: str
    found: bool = False
    """Whether a view has been given the task's id."""

    def claim(self) -> str | None:
        """The task's id, for the first view only. If two ask, the call returns, and its result goes to its own view."""
        if self.found:
            self.exchange.end_wait()
            return None
        self.found = True
        return self.task_id


class OpenCalls:
    """This process's open calls, by caller."""

    def __init__(self) -> None:
        self._calls: dict[str, list[OpenCall]] = {}
        self._changed = asyncio.Event()

    @contextmanager
    def holding(self, exchange: Exchange, tool: str, arguments: dict[str, Json], task_id: str) -> Iterator[OpenCall]:
        caller, call = exchange.caller.name, OpenCall(exchange, tool, arguments, task_id)
        self._calls.setdefault(caller, []).append(call)
        self._wake()
        try:
            yield call
        finally:
            self._calls[caller].remove(call)
            if not self._calls[caller]:
                del self._calls[caller]
            self._wake()

    async def find(self, caller: str, tool: str | None, arguments: dict[str, Json], seconds: float) -> OpenCall | None:
        """Waits until exactly one call fits. Of two equal calls, only their results can say which is whose."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while True:
                    calls = self._calls.get(caller, ())
                    fitting = [call for call in calls if tool in (None, call.tool) and call.arguments == arguments]
                    if len(fitting) == 1:
                        return fitting[0]
                    await self._changed.wait()
        return None

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
