"""Performing a `python` card's tasks in workers."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from isthmus.adapters.frameworks.function_calls import FunctionCalls
from isthmus.adapters.frameworks.pool import Pool
from isthmus.adapters.frameworks.turns import (
    Outcome,
    TurnKeys,
    checkpoint_of,
    first_turn,
    follow,
    next_turn,
    turn_message,
)
from isthmus.adapters.frameworks.worker_process import Crashed, LoadFailed, WorkerProcess
from isthmus.adapters.frameworks.worker_process import Message as WorkerMessage
from isthmus.adapters.process.slots import Slots, interrupted
from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.kind import Answer
from isthmus.gateway.kinds.python.card import PythonCard
from isthmus.gateway.tasks.parts import Message

log = logging.getLogger(__name__)
T = TypeVar("T")

RESTARTS = 2
"""How often a task goes on in a new process after the last has crashed."""


class Hosted:
    """Runs frameworks' agents, and functions that have an interpreter of their own."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.slots = Slots(WorkerProcess.discard)

    async def perform(self, job: Job, card: PythonCard) -> Answer:
        keys, reply = TurnKeys(0), None
        while True:
            if not job.steps.has(keys.outcome):
                answer = await self._restarting(job, card, partial(self._attempt, job, card, keys, reply))
                if answer:
                    return answer
                await job.endpoint.close()
            outcome: Outcome = job.steps.recall(keys.outcome, Outcome)
            if outcome.type == "done":
                return Answer(outcome.parts)
            reply = next_turn(outcome, await job.dialog.ask(keys.answer, Message("agent", outcome.parts)))
            keys = TurnKeys(keys.number + 1)

    async def _restarting(self, job: Job, card: PythonCard, attempt: Callable[[str], Awaitable[T]]) -> T:
        """`attempt` is told what became of the one before it."""
        cause = "was interrupted"
        for _ in range(RESTARTS + 1):
            job.endpoint.open()
            try:
                async with self.slots.taken(job, card):
                    return await attempt(cause)
            except Crashed as crash:
                cause = str(crash)
                log.warning('The process of "%s" %s.', card.name, cause, extra={"task_id": job.info.task.id})
        raise Stopped(
            "error", f'"{card.name}" {cause}, {RESTARTS + 1} times. What it was doing may have taken effect.', ran=True
        )

    async def _attempt(
        self, job: Job, card: PythonCard, keys: TurnKeys, reply: WorkerMessage | None, cause: str
    ) -> Answer | None:
        """Stores the outcome of a framework's turn. A function has no turns, so its answer is returned."""
        if worker := self.slots.take_back(job.info.task.id):
            await self._turn(job, worker, keys, None)
            return None
        fields = reply
        if state := checkpoint_of(job, keys):
            fields = {"state": state, "recover": True}
        elif job.steps.recall(keys.began) and not card.safe_to_repeat:
            raise interrupted(card, cause)
        worker = await self._take(card)
        worker.key.task_id, worker.key.lack = job.info.task.id, None
        if worker.framework == "function":
            return await self._function(job, worker)
        await self._turn(job, worker, keys, partial(_begin, job, keys, fields))
        return None

    async def _take(self, card: PythonCard) -> WorkerProcess:
        try:
            return await self._pool.take(card)
        except LoadFailed as error:
            log.error("%s: could not load %s: %s", card.file, card.entry, error)
            text = f'{card.file}: "{card.entry}" could not be loaded. `isthmus check --live` gives the cause.'
            raise Stopped("error", text) from None

    async def _turn(
        self, job: Job, worker: WorkerProcess, keys: TurnKeys, begin: Callable[[], Awaitable[WorkerMessage]] | None
    ) -> None:
        """With no `begin`, the worker was kept in the middle of this turn."""
        under_way = begin is None
        try:
            async with job.steps.working():
                if begin:
                    worker.send(await begin())
                under_way = job.info.ran = True
                job.output.retype()
                await follow(job, worker, keys)
        except BaseException as error:
            if not under_way:
                self._pool.give_back(worker)
            elif isinstance(error, asyncio.CancelledError):
                self.slots.keep(job, worker.card, worker)
            else:
                # A tool of the failed turn may still be running in a thread.
                worker.discard()
            raise
        self._pool.give_back(worker)

    async def _function(self, job: Job, worker: WorkerProcess) -> Answer:
        job.info.ran, calls, fit = True, FunctionCalls(job, worker), False
        try:
            answer = await calls.answer()
            fit = True
            return answer
        except asyncio.CancelledError:
            # After a pause in a step, that step may still be running in a thread.
            fit = await calls.unwind() and job.info.pausing and not calls.in_step
            raise
        finally:
            if fit:
                self._pool.give_back(worker)
            else:
                worker.discard()


async def _begin(job: Job, keys: TurnKeys, fields: WorkerMessage | None) -> WorkerMessage:
    # The agent's own tools can read anything, and the gateway does not see what.
    job.info.taint()
    message = await turn_message(job, fields or await first_turn(job))
    if message.get("answer", {}).get("approved"):
        job.steps.record(keys.approved, job.info.task.usage.turns)
    await job.steps.begin(keys.began)
    return message
