"""Ending a call early: when its agent hangs up, or the task that pays for it closes it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.types import Receive

from isthmus.adapters.proxy.errors import ApiError
from isthmus.adapters.proxy.forwarding import Answer
from isthmus.gateway.models.calls import Call

LINGER = 2.0
"""Seconds for which an answer is still read after its agent has hung up, since its usage comes last."""


class Interruptions:
    """Watches for both, and brings a deadline forward."""

    def __init__(self, deadline: asyncio.Timeout) -> None:
        self._deadline: asyncio.Timeout | None = deadline
        self._admitted = False

    def follow(self, call: Call) -> None:
        def changed() -> None:
            if call.closed and not call.report.ended:
                self._end(0)

        self._admitted = True
        call.listeners.add(changed)

    async def watch(self, receive: Receive, answer: Answer) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        if not answer.ended:
            answer.gone = True
            self._end(LINGER if self._admitted else 0)

    def stop(self) -> None:
        self._deadline = None

    def _end(self, seconds: float) -> None:
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(asyncio.get_running_loop().time() + seconds)


@asynccontextmanager
async def interruptible(receive: Receive, answer: Answer) -> AsyncIterator[Interruptions]:
    """Raises `ApiError` if its block is interrupted."""
    try:
        async with asyncio.timeout(None) as deadline:
            interruptions = Interruptions(deadline)
            watcher = asyncio.create_task(interruptions.watch(receive, answer))
            try:
                yield interruptions
            finally:
                interruptions.stop()
                watcher.cancel()
    except TimeoutError:
        raise ApiError(503, "The call was closed, since its task or the gateway is stopping.", retry=True) from None
