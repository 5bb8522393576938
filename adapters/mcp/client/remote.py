"""The server of one version of a card: starting it, starting it again, and choosing the connection for a call."""

from __future__ import annotations

import asyncio
import contextvars
import math
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from isthmus.adapters.mcp.client.calls import Call
from isthmus.adapters.mcp.client.card import McpCard
from isthmus.adapters.mcp.client.outcomes import About, Broken, Down
from isthmus.gateway.agents.offers import Ability, suspect_rule
from isthmus.gateway.names import fits

if TYPE_CHECKING:
    from isthmus.adapters.mcp.client.connection import Connection

SOON = 4.0
"""Seconds from the beginning of a start for which a list of tools waits, and for which it remembers a failure."""
SHORT_PAUSE = 2.0
LONGEST_PAUSE = 30.0
"""A call waits out a short pause between starts, and fails at once during a longer one. Only programs get those."""
HEAD_START = 2.0
"""Seconds in which a tool's first call can show that it asks questions, before others to that tool join it."""
MOST_APART = 16
PROMPT = 5.0
"""Seconds for an open server to show that it is up, before it is started afresh."""

Connect = Callable[[McpCard, Callable[[About], None], Callable[[set[str]], None], bool], Awaitable["Connection"]]
"""The last argument says whether to probe for the newest revision."""


class Remote:
    """One server and the connections to it."""

    def __init__(
        self, card: McpCard, connect: Connect, changed: Callable[[], None], listed: Callable[[list[Ability]], None]
    ) -> None:
        self.card = card
        self.users = 0
        self._connect = connect
        self._changed = changed
        self._listed = listed
        self._about: About | None = None
        self._missed = False
        """Somebody was given a list without these tools."""
        self._shared: Connection | None = None
        self._connections: set[Connection] = set()
        self._start: asyncio.Task[Connection | str] | None = None
        self._started_at = self._failed_at = -math.inf
        self._failures = 0
        self._failure = ""
        self._probe = True
        self._check: asyncio.Task[None] | None = None
        self._apart = 0
        self._asks: dict[str, bool] = {}
        """For each tool seen so far, whether it may ask a question that does not name its call."""
        self._trials: dict[str, asyncio.Event] = {}

    async def about(self, *, patient: bool) -> About:
        """Raises `Broken`: soon, unless `patient`."""
        if patient or self._alive():
            (await self._connection()).refresh_if_old()
        else:
            try:
                if not self._start and time.monotonic() < self._failed_at + SOON and self._about is None:
                    raise Down(self._failure)
                async with asyncio.timeout(max(0, (self._started_at - time.monotonic() if self._start else 0) + SOON)):
                    await self._connection()
            except (Broken, TimeoutError) as error:
                if self._about is None:
                    self._missed = True
                    if isinstance(error, Broken):
                        raise
                    raise Broken("It is still starting. Try again shortly.") from None
        assert self._about is not None
        return self._about

    async def reach(self) -> None:
        """Has the server list its tools now. An idle connection over HTTP does not show that its server has gone.

        Raises `Broken`.
        """
        if (connection := self._alive()) is None or not await connection.list_again(PROMPT):
            await self._connection()

    async def call(self, tool: str, caller: str, make: Callable[[Connection], Call]) -> Call:
        """Makes a call on the shared connection, or on one of its own if its questions could be taken for another's."""
        if self._check and not self._check.done():
            await asyncio.wait([self._check])
        connection = await self._connection()
        if not connection.modern and self.card.command and tool not in self._asks:
            await self._wait_for_trial(tool)
            connection = await self._connection()
        may_ask = self._asks.get(tool, any(self._asks.values()))
        if may_ask and not connection.question_router.is_clear_for(caller):
            call = await self._call_apart(make)
        else:
            call = make(connection)
            call.task.add_done_callback(lambda _: self._replace_if_stuck(call, connection))
        call.task.add_done_callback(lambda _: self._ended(call))
        return call

    def close(self) -> set[asyncio.Task[None]]:
        """Returns the tasks that end when nothing is left of it."""
        if self._start:
            self._start.cancel()
        if self._check:
            self._check.cancel()
        for connection in self._connections:
            connection.close()
        return {connection.task for connection in self._connections}

    # Starting

    def _alive(self) -> Connection | None:
        return self._shared if self._shared and not self._shared.retired else None

    async def _connection(self) -> Connection:
        if connection := self._alive():
            return connection
        if self._start is None:
            if self._shared and self._shared.failure:
                self._note_failure(self._shared.failure, self._shared.failed_at)
            self._shared = None
            longest = LONGEST_PAUSE if self.card.command else SHORT_PAUSE
            pause = min(2.0 ** min(self._failures - 3, 10), longest) if self._failures > 1 else 0
            if (left := self._failed_at + pause - time.monotonic()) > SHORT_PAUSE:
                raise Down(f"{self._failure} It keeps failing, so try again in {math.ceil(left)} s.")
            self._started_at = time.monotonic()
            self._start = asyncio.create_task(self._start_shared(left))
        await asyncio.wait([start := self._start])
        if start.cancelled():
            raise Broken("The gateway is closing it.", unsent=True)
        if isinstance(started := start.result(), str):
            raise Down(started)
        return started

    async def _start_shared(self, pause: float) -> Connection | str:
        try:
            await asyncio.sleep(pause)
            self._shared = await self._open(self._learn)
        except Broken as broken:
            self._note_failure(str(broken), time.monotonic())
            if self._about:
                self._about, self._missed = None, True
                self._changed()
            return str(broken)
        finally:
            self._start = None
        return self._shared

    async def _open(self, on_tools: Callable[[About], None]) -> Connection:
        """Some programs exit unless their first request is `initialize`. The way that worked is tried first."""
        connection = await self._connect(self.card, on_tools, self._suspect, self._probe)
        try:
            return await self._when_ready(connection)
        except Broken:
            if not (self.card.command and connection.left_at_once):
                raise
        probe = not self._probe
        connection = await self._when_ready(await self._connect(self.card, on_tools, self._suspect, probe))
        self._probe = probe
        return connection

    async def _when_ready(self, connection: Connection) -> Connection:
        self._connections.add(connection)
        connection.task.add_done_callback(lambda _: self._connections.discard(connection))
        try:
            await connection.ready()
        except BaseException:
            connection.close()
            raise
        return connection

    def _replace_if_stuck(self, call: Call, connection: Connection) -> None:
        """A program may be unable to cancel a call, and then never gets to the next."""
        if not (self.card.command and call.task.cancelled()) or connection.retired:
            return
        if call.went_silent:
            connection.retire()
        elif self._check is None or self._check.done():
            self._check = asyncio.create_task(connection.retire_unless_responsive(), context=contextvars.Context())

    def _note_failure(self, reason: str, at: float) -> None:
        self._failure, self._failed_at = reason, at
        self._failures += 1

    def _learn(self, about: About) -> None:
        self._listed(about.tools)
        tools = [tool for tool in about.tools if fits([tool.name], self.card.expose)]
        changed = tools != self._about.tools if self._about else self._missed
        if self._about and not changed:
            suspects = self._about.suspects
        else:
            suspects = {tool.name: rule for tool in tools if (rule := suspect_rule(tool))}
        self._about, self._missed = replace(about, tools=tools, suspects=suspects), False
        if changed:
            self._changed()

    # Questions that do not name their call

    async def _wait_for_trial(self, tool: str) -> None:
        if trial := self._trials.get(tool):
            await trial.wait()
        else:
            self._trials[tool] = asyncio.Event()
            asyncio.get_running_loop().call_later(HEAD_START, self._trials[tool].set)

    async def _call_apart(self, make: Callable[[Connection], Call]) -> Call:
        if self._apart >= MOST_APART:
            text = f"It does not say which call a question is for, so each runs apart, and {MOST_APART} already do."
            raise Broken(f"{text} Answer or cancel one of them.", unsent=True)

        def release(_: object = None) -> None:
            self._apart -= 1

        self._apart += 1
        try:
            connection = await self._open(lambda _: None)
        except BaseException:
            release()
            raise
        connection.task.add_done_callback(release)
        call = make(connection)
        connection.retire()
        return call

    def _suspect(self, tools: set[str]) -> None:
        for tool in {tool for tool in tools if self._asks.get(tool, True)} or tools:
            self._settle(tool, asks=True)

    def _ended(self, call: Call) -> None:
        if not call.task.cancelled() and not call.task.exception():
            self._failures = 0
        if call.succeeded:
            self._settle(call.tool, asks=self._asks.get(call.tool, False))

    def _settle(self, tool: str, *, asks: bool) -> None:
        self._asks[tool] = asks
        if trial := self._trials.pop(tool, None):
            trial.set()
