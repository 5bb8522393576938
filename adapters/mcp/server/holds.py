"""Starting a task for a client that may leave before it learns the task's id."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from isthmus.gateway.errors import Refusal
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.offload import offload
from isthmus.gateway.service.tasks import Request
from isthmus.gateway.tasks.parts import digest
from isthmus.gateway.tasks.task import TaskView

_LONGEST_GRACE = 0.5
_SHORTEST_GRACE = 0.01
_STORING_SECONDS = 5


@dataclass(eq=False)
class _OpenCall:
    """A call whose client does not have the task's id yet."""

    since: float
    over: asyncio.Future[None]
    """Done once it has been answered, or its hold has been stored."""
    lost: bool = False


class Holds:
    """Holds a task whose client has left, and gives it to the same call if that is made again."""

    def __init__(self, gateway: Gateway) -> None:
        self._tasks = gateway.tasks
        self._in_background = gateway.services.in_background
        self._open: dict[str, set[_OpenCall]] = {}

    @asynccontextmanager
    async def started(self, caller: Caller, call: object, request: Request) -> AsyncIterator[TaskView]:
        """A new task, or the one held for the same `call`. It is held in its turn if the block is canceled."""
        key, loop = await offload(call, digest, caller.name, call), asyncio.get_running_loop()
        if key in self._open:
            await self._let_settle(key)
        this = _OpenCall(loop.time(), loop.create_future())
        self._open.setdefault(key, set()).add(this)

        def close() -> None:
            this.over.set_result(None)
            self._open[key].remove(this)
            if not self._open[key]:
                del self._open[key]

        async def start() -> TaskView:
            return await self._tasks.pick_up(caller, call) or await self._tasks.send(caller, request)

        async def hold() -> None:
            try:
                with suppress(Refusal):
                    await self._tasks.hold((await starting).task, call)
            finally:
                close()

        starting = loop.create_task(start())
        try:
            yield await asyncio.shield(starting)
        except asyncio.CancelledError:
            this.lost = True
            self._in_background(hold())
            raise
        finally:
            if not this.lost:
                close()

    async def _let_settle(self, key: str) -> None:
        """A retry can overtake the news that its first attempt was dropped, or the storing of that one's hold.

        The grace grows with the age of the open call, so that equal calls made together are not slowed.
        """
        twins = self._open[key]
        age = asyncio.get_running_loop().time() - min(twin.since for twin in twins)
        if (grace := min(age / 10, _LONGEST_GRACE)) >= _SHORTEST_GRACE:
            await asyncio.wait([twin.over for twin in twins], timeout=grace, return_when=asyncio.FIRST_COMPLETED)
        if lost := [twin.over for twin in twins if twin.lost]:
            await asyncio.wait(lost, timeout=_STORING_SECONDS)
