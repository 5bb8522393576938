"""The calls that this process is keeping open, by task."""

import asyncio
import contextvars
from contextlib import AbstractContextManager, ExitStack

from isthmus.adapters.mcp.client.calls import Call
from isthmus.gateway.background import cancel_and_wait
from isthmus.gateway.jobs.history import History
from isthmus.gateway.jobs.job import Job

ROUND = 1.0
"""Seconds between looks for runs that were ended through another process."""


class OpenCalls:
    """Keeps calls open while their tasks wait for a reply, and stops those whose runs have ended."""

    def __init__(self) -> None:
        self._calls: dict[str, tuple[Call, str]] = {}
        self._watcher: asyncio.Task[None] | None = None

    def keep(self, job: Job, call: Call, claim: AbstractContextManager[object]) -> None:
        """Holds `claim` until the call ends."""
        self._calls[job.info.task.id] = (call, job.info.chain[0].task.id)
        held = ExitStack()
        held.enter_context(claim)
        call.task.add_done_callback(lambda _: held.close())
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch(job.history), context=contextvars.Context())

    def get(self, task_id: str) -> Call | None:
        return self._calls[task_id][0] if task_id in self._calls else None

    def drop(self, task_id: str) -> None:
        """Forgets a call. If it is still going, the server is told to stop."""
        if kept := self._calls.pop(task_id, None):
            kept[0].task.cancel()

    async def close(self) -> None:
        tasks = [call.task for call, _ in self._calls.values()]
        self._calls.clear()
        await cancel_and_wait(*tasks, self._watcher)

    async def _watch(self, history: History) -> None:
        while self._calls:
            await asyncio.sleep(ROUND)
            roots = {task_id: root_id for task_id, (_, root_id) in self._calls.items()}
            unfinished = await history.unfinished(list(set(roots.values()))) if roots else ()
            for task_id, root_id in roots.items():
                if root_id not in unfinished:
                    self.drop(task_id)
