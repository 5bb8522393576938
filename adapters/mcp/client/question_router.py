"""Which call a question belongs to, in the protocol's older revisions.

Over HTTP a question usually comes on its call's own stream. Over stdio nothing ties the two together, so there it is
passed on only when no other call can have asked it.
"""

import asyncio
import time
from collections.abc import Callable
from contextvars import ContextVar

from isthmus.adapters.mcp.client.calls import Call
from isthmus.adapters.mcp.client.outcomes import Broken

calling: ContextVar[Call | None] = ContextVar("calling", default=None)
"""The SDK carries a request's context over to whatever arrives on that request's stream."""

PATIENCE = 20.0
"""Seconds that a question waits for the other calls to end."""
LINGER = 300.0
"""Seconds for which a canceled call is taken to be still running: a server need not stop, nor say that it has."""
UNPLACED = (
    "The server asked a question while it had several calls running, and did not say for which, so nobody was shown "
    "it. If this call needed the answer, send it again."
)


class QuestionRouter:
    """Tracks one connection's calls, to tell which of them a question is for."""

    def __init__(self, on_loose: Callable[[set[str]], None]) -> None:
        """`on_loose` is told which tools may have asked a question that came with no call."""
        self.calls: set[Call] = set()
        self._on_loose = on_loose
        self._canceled: dict[str, float] = {}
        self._loose = 0

    def add(self, call: Call) -> None:
        self.calls.add(call)
        call.task.add_done_callback(lambda _: self._remove(call))

    def _remove(self, call: Call) -> None:
        self.calls.discard(call)
        if call.task.cancelled():
            self._canceled[call.caller] = time.monotonic()

    def is_clear_for(self, caller: str) -> bool:
        return not self.calls and not self._others_linger(caller)

    def _others_linger(self, caller: str) -> bool:
        self._canceled = {name: at for name, at in self._canceled.items() if at > time.monotonic() - LINGER}
        return bool(self._canceled.keys() - {caller})

    async def asker(self) -> Call:
        """The call whose question is being handled. Raises `Broken` if that cannot be known."""
        if known := calling.get():
            return known
        suspects = set(self.calls)
        deadline = time.monotonic() + PATIENCE
        self._loose += 1
        try:
            # A call that succeeds while the question is open was not waiting for the answer.
            while len(suspects) > self._loose and (left := deadline - time.monotonic()) > 0:
                await asyncio.wait([c.task for c in suspects], timeout=min(left, 0.5), return_when="FIRST_COMPLETED")
                if any(call.task.done() and not call.succeeded for call in suspects):
                    break
                suspects = {call for call in suspects if not call.task.done()}
        finally:
            self._loose -= 1
        self._on_loose({call.tool for call in suspects})
        if len(suspects) == 1 and not self._others_linger((call := next(iter(suspects))).caller):
            return call
        for call in suspects:
            call.note = UNPLACED
        raise Broken("The client cannot tell which call this question belongs to.")
