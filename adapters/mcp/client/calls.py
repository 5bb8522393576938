"""A call in flight. It runs in a task of its own, so that it can outlast a pause of the task that made it."""

from __future__ import annotations

import asyncio
import contextvars
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any

from msgspec.structs import replace

from isthmus.adapters.http.x402 import Payment
from isthmus.adapters.mcp.client.outcomes import Asking, Broken, Question, Reply, Result
from isthmus.gateway.signals import set_within

MIN_INTERVAL = 0.1
BURST = 10
"""At most the newest `BURST` progress reports are passed on in each `MIN_INTERVAL` seconds, since each is stored."""


class Call:
    """Passes progress and questions from a server to a task, and replies back."""

    def __init__(self, tool: str, caller: str, work: Callable[[Call], Coroutine[Any, Any, Result | Asking]]) -> None:
        self.tool = tool
        self.caller = caller
        self.note: str | None = None
        """Something that went wrong with a question, which the server's result may not mention."""
        self.went_silent = False
        self.payment: Payment | None = None
        self._reports: deque[str] = deque(maxlen=BURST)
        self._questions: deque[tuple[Question, asyncio.Future[Reply]]] = deque()
        self._news = asyncio.Event()
        self.task = asyncio.create_task(work(self), context=contextvars.Context())
        self.task.add_done_callback(self._ended)

    @property
    def succeeded(self) -> bool:
        if not self.task.done() or self.task.cancelled() or self.task.exception():
            return False
        outcome = self.task.result()
        return isinstance(outcome, Result) and outcome.error is None

    def _ended(self, task: asyncio.Task[Result | Asking]) -> None:
        if not task.cancelled():
            task.exception()  # Nobody may be left to ask for it.
        for _, reply in self._questions:
            if not reply.done():
                reply.set_result(Reply("cancel"))
        self._news.set()

    # For the server

    async def progress(self, progress: float, total: float | None, message: str | None) -> None:
        count = f"{progress:.10g} of {total:.10g}" if total else f"{progress:.10g}"
        self._reports.append(message or f"Progress: {count}")
        self._news.set()

    async def ask(self, question: Question) -> Reply:
        if self.task.done():
            return Reply("cancel")
        reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._questions.append((question, reply))
        self._news.set()
        return await reply

    # For the task

    def answer(self, reply: Reply) -> None:
        """Answers the question that `follow` last gave."""
        _, waiting = self._questions.popleft()
        if waiting.done():
            self.note = "The reply came after the server had stopped waiting for it, and was not used."
        else:
            waiting.set_result(reply)

    async def follow(self, report: Callable[[str], None], idle_seconds: float) -> Result | Asking:
        """Reports progress until the call ends or asks something. Raises `Broken`."""
        while True:
            self._news.clear()
            crowded = len(self._reports) > 1
            while self._reports:
                report(self._reports.popleft())
            if self.task.done():
                return self._outcome()
            if self._questions:
                return Asking({"": self._questions[0][0]}, "answer")
            if crowded:
                await asyncio.wait([self.task], timeout=MIN_INTERVAL)
            if not await set_within(self._news, idle_seconds):
                self.went_silent = True
                raise Broken(f"It was silent for {idle_seconds:g} s (limits.remote_idle_seconds).")

    def _outcome(self) -> Result | Asking:
        if self.task.cancelled():
            raise Broken("The call was cut off.")
        if self.note and isinstance(broken := self.task.exception(), Broken):
            raise Broken(f"{broken}\n\n{self.note}")
        outcome = self.task.result()
        return replace(outcome, note=self.note) if isinstance(outcome, Result) else outcome
