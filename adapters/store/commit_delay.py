"""Holding a commit back for a moment while many are writing, since a commit costs far more than a write in it."""

from __future__ import annotations

import asyncio

LONGEST = 0.012
"""Seconds after the last commit, by when the next begins."""
FEWEST = 3
"""Writers. With fewer, nobody waits."""
_FADING = 0.75


class CommitDelay:
    """Waits until as many writes are queued as have lately shared a commit, or one comes that cannot wait."""

    def __init__(self) -> None:
        self._usual = 0.0
        self._deadline = 0.0
        self._urgent = False
        self._gathered: asyncio.Future[None] | None = None

    async def wait(self, queued: int) -> None:
        loop = asyncio.get_running_loop()
        if self._usual >= FEWEST and not self._is_enough(queued) and loop.time() < self._deadline:
            self._gathered = loop.create_future()
            await asyncio.wait([self._gathered], timeout=self._deadline - loop.time())
        self._gathered, self._urgent = None, False

    def arrived(self, queued: int, *, can_wait: bool) -> None:
        self._urgent = self._urgent or not can_wait
        if self._gathered and self._is_enough(queued) and not self._gathered.done():
            self._gathered.set_result(None)

    def committed(self, count: int) -> None:
        """The usual number fades, so that it soon follows a crowd that has left."""
        self._usual = max(count, self._usual * _FADING)
        self._deadline = asyncio.get_running_loop().time() + LONGEST

    def _is_enough(self, queued: int) -> bool:
        return self._urgent or queued >= self._usual
