"""Holding a commit back for a moment while many are writing, since a commit costs far more than a write in it."""

from __future__ import annotations

import asyncio

LONGEST = 0.012
"""Seconds after the last commit, by when the next begins."""
FEWEST = 3
"""Writers. With fewer, nobody waits."""
_FADING = 0.75


class CommitDelay:
    """Waits until as many writes are queued as have lately shared a commit."""

    def __init__(self) -> None:
        self._usual = 0.0
        self._latest = 0.0
        self._gathered: asyncio.Future[None] | None = None

    async def wait(self, queued: int) -> None:
        loop = asyncio.get_running_loop()
        if self._usual < FEWEST or queued >= self._usual or loop.time() >= self._latest:
            return
        self._gathered = loop.create_future()
        try:
            await asyncio.wait([self._gathered], timeout=self._latest - loop.time())
        finally:
            self._gathered = None

    def queued(self, count: int) -> None:
        if self._gathered and count >= self._usual and not self._gathered.done():
            self._gathered.set_result(None)

    def committed(self, count: int) -> None:
        """The usual number fades, so that it soon follows a crowd that has left."""
        self._usual = max(count, self._usual * _FADING)
        self._latest = asyncio.get_running_loop().time() + LONGEST
