"""Sends that were cut off, and outlive their task."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from isthmus.adapters.a2a.client.link import Link
from isthmus.adapters.a2a.client.remote import REQUEST_FAILURES, Stream
from isthmus.adapters.a2a.wire.replies import Update
from isthmus.gateway.background import BackgroundTasks
from isthmus.gateway.errors import Stopped

Sending = asyncio.Task[tuple[Update, Stream | None]]
Arrived = tuple[Link, Update]

_KEPT_SECONDS = 60
"""How long an id that came too late waits to be asked for."""


class LateRequests:
    """Keeps requests going in the background after their task has stopped waiting."""

    def __init__(self) -> None:
        self._background = BackgroundTasks()
        self._sends: dict[str, asyncio.Task[Arrived | None]] = {}

    def keep(self, task_id: str, link: Link, sending: Sending) -> None:
        """Lets a send go on until the agent names its task, since nothing can be canceled without that name."""
        self._background.adopt(sending)
        late = self._sends[task_id] = self._background.start(self._learn(link, sending))
        forget = asyncio.get_running_loop().call_later
        late.add_done_callback(lambda _: forget(_KEPT_SECONDS, self._sends.pop, task_id, None))

    async def late_link(self, task_id: str) -> Link | None:
        """The remote task that a kept send started, if it is still going."""
        link, first = await self.outcome(task_id) or (None, None)
        self._sends.pop(task_id, None)
        return None if first and first.state and first.state.finished else link

    def has(self, task_id: str) -> bool:
        return task_id in self._sends

    def waits(self, task_id: str) -> bool:
        """Whether a kept send has had no reply yet, so that its agent may be working on it."""
        return task_id in self._sends and not self._sends[task_id].done()

    async def outcome(self, task_id: str) -> Arrived | None:
        """The agent's first reply to a kept send."""
        late = self._sends.get(task_id)
        return await asyncio.shield(late) if late else None

    async def close(self) -> None:
        # One turn of the loop, so that each has begun and will close its stream when it is canceled.
        await asyncio.sleep(0)
        await self._background.cancel()

    async def _learn(self, link: Link, sending: Sending) -> Arrived | None:
        with suppress(*REQUEST_FAILURES, Stopped):
            first, stream = await sending
            if stream:
                # Some agents stop a task halfway when its stream closes, so the cancel gets a head start.
                await stream.drain()
            return link.after(first), first
        return None
