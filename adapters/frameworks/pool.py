"""Keeping workers warm between tasks."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Callable

from isthmus.adapters.frameworks.worker_process import WorkerProcess
from isthmus.adapters.process.slots import most
from isthmus.gateway.kinds.python.card import PythonCard

IDLE_SECONDS = 300


class Pool:
    """The idle workers of each card. The caller bounds how many are busy."""

    def __init__(self, new_worker: Callable[[PythonCard], WorkerProcess]) -> None:
        self._new_worker = new_worker
        self._idle: dict[str, dict[WorkerProcess, asyncio.TimerHandle]] = defaultdict(dict)

    async def take(self, card: PythonCard) -> WorkerProcess:
        """The one that was used last, so that those which a burst left behind fall idle. Raises `LoadFailed`."""
        while idle := self._idle[card.name]:
            worker, timer = idle.popitem()
            timer.cancel()
            fit = False
            try:
                fit = worker.card.digest == card.digest and await worker.fit()
            finally:
                if not fit:
                    worker.discard()
            if fit:
                return worker
        worker = self._new_worker(card)
        await worker.start()
        return worker

    def give_back(self, worker: WorkerProcess) -> None:
        worker.key.task_id = None
        idle = self._idle[worker.card.name]
        idle[worker] = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._retire, worker)
        if len(idle) > most(worker.card):
            self._retire(next(iter(idle)))

    def close(self) -> None:
        for worker in [worker for idle in self._idle.values() for worker in idle]:
            self._retire(worker)

    def _retire(self, worker: WorkerProcess) -> None:
        self._idle[worker.card.name].pop(worker).cancel()
        worker.discard()
