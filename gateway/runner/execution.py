"""One stretch of work on a run, in one process: from its start or resumption to its end or next pause."""

from __future__ import annotations

import asyncio
import contextvars
import logging
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn, TypeVar

from msgspec.structs import replace

from isthmus.gateway.audit.records import about, ending, starting
from isthmus.gateway.clock import DAY, now
from isthmus.gateway.errors import Invalid, Stopped
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.journal import Journal, retry_while_unavailable
from isthmus.gateway.jobs.options import CallOptions
from isthmus.gateway.jobs.pace import Pace
from isthmus.gateway.jobs.services import Services
from isthmus.gateway.money import dollars
from isthmus.gateway.runner.pipeline import perform
from isthmus.gateway.signals import Signal
from isthmus.gateway.tasks.events import Received, Status
from isthmus.gateway.tasks.leases import Fenced, Lease, Ownership
from isthmus.gateway.tasks.parts import Message, said
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import Task, TaskView, begin

log = logging.getLogger(__name__)
T = TypeVar("T")

UNWIND = 1.0
"""How long canceled agents get to unwind, in seconds. One that takes longer can no longer write."""


class Execution:
    def __init__(self, services: Services, lease: Lease, dormant: dict[str, Task], *, held: bool = False) -> None:
        """`dormant` are the unfinished children of earlier stretches."""
        self.services = services
        self.journal = Journal(services.store, lease, services.stored, self.lose)
        self.pace = Pace(held)
        self.suspending = False
        self._dormant = dormant
        self._active: dict[Job, asyncio.Task[object] | None] = {}
        self._pausing: tuple[Job, Status] | None = None
        self._cut_off_at = math.inf
        """When the steps in hand are no longer waited for, on the event loop's clock."""
        self._interrupted = asyncio.Event()
        self._settlement = Signal()

    # For jobs

    async def read(self, ask: Callable[[], Awaitable[T]]) -> T:
        """Asks the store, waiting for it if it is away."""
        try:
            return await retry_while_unavailable(ask)
        except Fenced:
            self.lose()
            raise asyncio.CancelledError from None

    async def inbox(self, close: bool) -> list[tuple[str, Message]]:
        return await self.read(lambda: self.services.store.inbox(self.journal.lease, close))

    def settled(self) -> None:
        self._settlement.notify()

    async def settlement(self) -> None:
        await self._settlement.wait()

    def overspent(self, model: str, cost: int, reserved: int) -> None:
        text = "A call to %s cost %s, more than the %s reserved for it. It was charged in full."
        log.error(text, model, dollars(cost), dollars(reserved), extra={"task_id": self.journal.lease.root_id})

    def request_pause(self, job: Job, status: Status, grace: float = math.inf) -> None:
        """The first request wins. Any other is made again when the run resumes."""
        self._pausing = self._pausing or (job, status)
        self.hand_over(grace)

    async def pause(self, job: Job, status: Status) -> NoReturn:
        self.request_pause(job, status)
        await self.pace.park()

    async def call(self, parent: Job, key: str, agent: str, message: Message, options: CallOptions) -> TaskView:
        services, store = self.services, self.services.store
        if child_id := parent.recall(key):
            task = self._dormant.get(child_id) or await self.read(lambda: store.task(child_id))
            assert task is not None, "a child is stored in the same commit as its parent's step"
            if task.state.finished:
                return await self._view(task)
            job = await self._resume(task, parent, options)
            del self._dormant[child_id]
        else:
            await self.pace.go_ahead()
            if len(parent.chain) >= (deepest := services.catalog.settings.limits.call_depth):
                raise Stopped("run_limit", f"Calls are nested more than {deepest} deep (limits.call_depth).")
            card = services.catalog.callee(agent)
            if agent == card.name:
                with suppress(Invalid):  # The task itself fails with the reason.
                    tool, message = await services.kinds[card.kind].route(card, message, lambda _: True)
                    agent = f"{agent}.{tool}" if tool else agent
            await self.read(lambda: services.card_versions.keep(card))
            task = begin(agent, card.digest, parent.task.caller, options.context_id, parent.task)
            job = Job(self, TaskView(task), card, {}, parent, options)
            job.log(Received(message))
            job.log(task.status)
            self.journal.change.records.append(starting(task, card, job.policy))
            parent.record(key, task.id)
        await self._perform_child(job)
        return job.release()

    async def _view(self, task: Task) -> TaskView:
        return (await self.read(lambda: self.services.store.views([task])))[0]

    async def _resume(self, task: Task, parent: Job | None, options: CallOptions) -> Job:
        card = await self.read(lambda: self.services.card_versions.card(task.card))
        steps = await self.read(lambda: self.services.store.steps(task.id))
        job = Job(self, await self._view(task), card, steps, parent, options)
        if job.task.state.paused:
            job.log(Status(State.WORKING, usage=job.task.usage))
        return job

    async def _perform_child(self, job: Job) -> None:
        self._active[job] = asyncio.current_task()
        try:
            status = await perform(job)
        except asyncio.CancelledError:
            if not self.suspending:
                del self._active[job]
                self._cut_off(job.task, job)
            raise
        del self._active[job]
        self._end(job, status)
        await self.journal.flush()

    def _end(self, job: Job, status: Status) -> None:
        job.log(replace(status, usage=job.task.usage))
        self.journal.change.records.append(ending(job.task))

    def _cut_off(self, task: Task, job: Job | None = None) -> None:
        status = Status(State.CANCELED, said("The task that called it no longer waits for it."), task.usage, "canceled")
        self.journal.change.log(task, status)
        self.journal.change.records.append(ending(task))
        self.services.abandon(task, job.steps if job else None)

    # For the keeper

    def lose(self) -> None:
        """The run has been canceled or taken over."""
        self.journal.close()
        self.pace.stop()
        self._interrupted.set()

    def hand_over(self, grace: float) -> None:
        """Starts no further step, and gives those in hand `grace` seconds."""
        self._cut_off_at = min(self._cut_off_at, asyncio.get_running_loop().time() + grace)
        self.pace.stop()
        self._interrupted.set()

    async def drive(self, start: Job | Task) -> None:
        """Works on a new job, or a stored task, until it ends, pauses, is handed over or is lost."""
        root = start if isinstance(start, Job) else await self._resume(start, None, CallOptions())
        # A fresh context, or the run would keep alive whatever the request that started it had in its own.
        main = asyncio.create_task(perform(root), context=contextvars.Context())
        main.add_done_callback(lambda _: self._interrupted.set())
        self._active[root] = main
        try:
            await self._interrupted.wait()
            if not main.done():
                await self._let_steps_finish(main)
            if self.journal.closed:
                await self._let_go(root)
            elif main.done():
                await self._finish(root, main)
            else:
                await self._suspend(root)
        finally:
            main.cancel()
            self.journal.close()
            if all(agent and agent.done() for agent in self._active.values()):
                for job in self._active:
                    job.release()

    async def _let_steps_finish(self, main: asyncio.Task[Status]) -> None:
        quiet = asyncio.create_task(self.pace.quiet())
        quiet.add_done_callback(lambda _: self._interrupted.set())
        try:
            while not (quiet.done() or main.done() or self.journal.closed):
                self._interrupted.clear()
                async with asyncio.timeout_at(None if self._cut_off_at == math.inf else self._cut_off_at):
                    await self._interrupted.wait()
        except TimeoutError:
            pass
        finally:
            quiet.cancel()

    async def _unwind(self) -> None:
        if running := {task for task in self._active.values() if task and task.cancel()}:
            await asyncio.wait(running, timeout=UNWIND)

    async def _let_go(self, root: Job) -> None:
        """Only the store knows whether the run was canceled, or goes on elsewhere."""
        self.suspending = True
        await self._unwind()
        if not await retry_while_unavailable(lambda: self.services.store.run_states([root.task.id])):
            for job in self._active:
                self.services.abandon(job.task, job.steps)
        await retry_while_unavailable(self.services.feeds.refresh)

    async def _finish(self, root: Job, main: asyncio.Task[Status]) -> None:
        self.pace.stop()
        await self._unwind()
        if main.cancelled():
            status = Status(State.FAILED, said(f'"{root.task.agent}" canceled itself.'), stop_reason="error")
        else:
            status = main.result()
        await self._close(root, status)

    async def _close(self, root: Job, status: Status) -> None:
        if root.card.listens:
            while late := await self.inbox(close=True):
                for inbox_id, message in late:
                    root.log(Received(message))
                    self.journal.change.heard.append(inbox_id)
                await self.journal.flush()
        for job in self._active.keys() - {root}:
            self._cut_off(job.task, job)
        for task in self._dormant.values():
            self._cut_off(task)
        self._end(root, status)
        await self.journal.seal()

    async def _suspend(self, root: Job) -> None:
        settings = self.services.catalog.settings
        self.suspending = True
        await self._unwind()
        if root.prerecorded:
            root.record(root.prerecorded, False)
        if self._pausing is None or self._pausing[0].task.state.finished:
            root.task.worked = int(root.seconds_worked * 1000)
            self.journal.change.tasks[root.task.id] = root.task
            self.journal.change.ownership = Ownership(due_at=now())
            return await self.journal.seal()
        asker, status = self._pausing
        most = settings.limits.waiting_tasks
        if await self.read(lambda: self.services.store.count_waiting(root.task.caller.name)) >= most:
            text = (
                f"It could not wait for an answer: {most:,} of this caller's tasks already do (limits.waiting_tasks)."
            )
            self.services.abandon(root.task, root.steps)
            return await self._close(root, Status(State.FAILED, said(text), stop_reason="run_limit"))
        assert status.waiting is not None
        approval = status.waiting.approval
        for job in asker.chain:
            job.log(replace(status, usage=job.task.usage))
        change = self.journal.change
        change.records.append(
            about(asker.task, "paused", waiting_for=status.waiting.kind, approval=approval and approval.id)
        )
        due_at = now() + int(settings.wait_days * DAY)
        change.ownership = Ownership(due_at=due_at, paused=True, approval_id=approval.id if approval else None)
        return await self.journal.seal()
