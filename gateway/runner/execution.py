"""One execution of a run, in one process: from its start or resumption to its end or next pause."""

from __future__ import annotations

import asyncio
import contextvars
import math
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from isthmus.gateway.agents.card import Card
from isthmus.gateway.audit.records import about, ending, starting
from isthmus.gateway.clock import DAY, now
from isthmus.gateway.errors import Invalid, Stopped
from isthmus.gateway.jobs.control import RunControl
from isthmus.gateway.jobs.frame import Frame
from isthmus.gateway.jobs.job import CallOptions, Job
from isthmus.gateway.jobs.journal import retry_while_unavailable
from isthmus.gateway.jobs.steps import Steps
from isthmus.gateway.json import Json
from isthmus.gateway.phrases import counted
from isthmus.gateway.runner.kinds import KindRegistry
from isthmus.gateway.runner.pipeline import Pipeline
from isthmus.gateway.runner.standby import LAST_LEASE, Standby
from isthmus.gateway.tasks.events import Received, Status
from isthmus.gateway.tasks.leases import Ownership
from isthmus.gateway.tasks.parts import Message, said
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import Task, TaskView, begin

UNWIND = 1.0
"""How long canceled agents get to unwind, in seconds. One that takes longer can no longer write."""


class NewRun(NamedTuple):
    """A root that has just been stored, so that nothing need be read back."""

    view: TaskView
    card: Card
    prerecorded: str | None
    steps: dict[str, Json]


class Execution:
    """Starts a run's root and its children, and stores how the run ended or why it paused."""

    def __init__(self, control: RunControl, kinds: KindRegistry, standby: Standby, dormant: dict[str, Task]) -> None:
        """`dormant` are the unfinished children of earlier executions."""
        self.control = control
        self._services = control.services
        self._journal = control.journal
        self._kinds = kinds
        self._standby = standby
        self._dormant = dormant
        self._active: dict[Frame, asyncio.Task[object] | None] = {}

    async def drive(self, start: NewRun | Task) -> None:
        """Works on the run until it ends, pauses, is handed over or is lost."""
        if isinstance(start, NewRun):
            root = self._pipeline(start.view, start.card, start.steps, None, CallOptions(), start.prerecorded)
        else:
            root = await self._resume(start, None, CallOptions())
        # A fresh context, or the run would keep alive whatever the request that started it had in its own.
        main = asyncio.create_task(root.run(), context=contextvars.Context())
        main.add_done_callback(lambda _: self.control.interrupted.set())
        self._active[root.frame] = main
        try:
            await self.control.interrupted.wait()
            if not main.done():
                await self._let_steps_finish(main)
            if self._journal.closed:
                await self._let_go(root.frame)
            elif main.done() or self.control.failure:
                await self._finish(root.frame, main)
            else:
                await self._suspend(root)
        finally:
            main.cancel()
            self._journal.close()
            if all(agent and agent.done() for agent in self._active.values()):
                for frame in self._active:
                    frame.release()

    # Starting tasks

    def _pipeline(
        self,
        view: TaskView,
        card: Card,
        steps: dict[str, Json],
        parent: Pipeline | None,
        options: CallOptions,
        prerecorded: str | None = None,
    ) -> Pipeline:
        async def start_child(key: str, agent: str, message: Message, options: CallOptions) -> TaskView:
            return await self._call(pipeline, key, agent, message, options)

        frame = Frame(self.control, view, card, steps, parent.frame if parent else None)
        job = Job(frame, Steps(frame, prerecorded), options, parent.job if parent else None, start_child)
        pipeline = Pipeline(frame, job, self._kinds, parent)
        return pipeline

    async def _resume(self, task: Task, parent: Pipeline | None, options: CallOptions) -> Pipeline:
        card = await self.control.read(lambda: self._services.card_versions.card(task.card))
        steps = await self.control.read(lambda: self._services.store.steps(task.id))
        pipeline = self._pipeline(await self._view(task), card, steps, parent, options)
        if pipeline.frame.task.state.paused:
            pipeline.frame.log(Status(State.WORKING, usage=pipeline.frame.task.usage))
        return pipeline

    async def _view(self, task: Task) -> TaskView:
        return (await self.control.read(lambda: self._services.store.views([task])))[0]

    async def _call(self, parent: Pipeline, key: str, agent: str, message: Message, options: CallOptions) -> TaskView:
        if child_id := parent.job.steps.recall(key):
            task = self._dormant.get(child_id) or await self.control.read(lambda: self._services.store.task(child_id))
            assert task is not None, "a child is stored in the same commit as its parent's step"
            if task.state.finished:
                return await self._view(task)
            child = await self._resume(task, parent, options)
            del self._dormant[child_id]
        else:
            child = await self._new_child(parent, agent, message, options)
            parent.job.steps.record(key, child.frame.task.id)
        await self._run_child(child)
        return child.frame.release()

    async def _new_child(self, parent: Pipeline, agent: str, message: Message, options: CallOptions) -> Pipeline:
        services, above = self._services, parent.frame
        await above.unless_stopped()
        await self.control.pace.go_ahead()
        deepest = services.catalog.settings.limits.call_depth
        if len(above.chain) >= deepest:
            raise Stopped("run_limit", f"Calls are nested more than {deepest} deep (limits.call_depth).")
        card = services.catalog.callee(agent)
        with suppress(Invalid):  # The task itself fails with the reason.
            agent, message = await self._kinds.route(card, above.task.caller, agent, message, lambda _: True)
        await self.control.read(lambda: services.card_versions.keep(card))
        task = begin(agent, card.digest, above.task.caller, options.context_id, above.task)
        child = self._pipeline(TaskView(task), card, {}, parent, options)
        child.frame.log(Received(message))
        child.frame.log(task.status)
        self._journal.change.records.append(starting(task, card, child.frame.policy))
        return child

    async def _run_child(self, child: Pipeline) -> None:
        frame = child.frame
        self._active[frame] = asyncio.current_task()
        try:
            status = await child.run()
        except asyncio.CancelledError:
            if not self.control.suspending:
                del self._active[frame]
                self._cut_off(frame.task, frame.steps)
            raise
        del self._active[frame]
        self._end(frame, status)
        await self._journal.flush()

    # Ending and pausing

    def _end(self, frame: Frame, status: Status) -> None:
        frame.log(replace(status, usage=frame.task.usage))
        self._journal.change.records.append(ending(frame.task))

    def _cut_off(self, task: Task, steps: dict[str, Json] | None = None) -> None:
        status = Status(State.CANCELED, said("The task that called it no longer waits for it."), task.usage, "canceled")
        self._journal.change.log(task, status)
        self._journal.change.records.append(ending(task))
        self._kinds.abandon(task, steps)

    async def _let_steps_finish(self, main: asyncio.Task[Status]) -> None:
        control = self.control
        quiet = asyncio.create_task(control.pace.quiet())
        quiet.add_done_callback(lambda _: control.interrupted.set())
        try:
            while not (quiet.done() or main.done() or self._journal.closed):
                control.interrupted.clear()
                async with asyncio.timeout_at(None if control.deadline == math.inf else control.deadline):
                    await control.interrupted.wait()
        except TimeoutError:
            pass
        finally:
            quiet.cancel()

    async def _unwind(self) -> None:
        if running := {task for task in self._active.values() if task and task.cancel()}:
            await asyncio.wait(running, timeout=UNWIND)

    async def _let_go(self, root: Frame) -> None:
        """Only the store knows whether the run was canceled, or goes on elsewhere."""
        self.control.suspending = True
        await self._unwind()
        if not await retry_while_unavailable(lambda: self._services.store.run_states([root.task.id])):
            for frame in self._active:
                self._kinds.abandon(frame.task, frame.steps)
        await retry_while_unavailable(self._services.feeds.refresh)

    async def _finish(self, root: Frame, main: asyncio.Task[Status]) -> None:
        self.control.pace.stop()
        await self._unwind()
        if failure := self.control.failure:
            status = Status(State.FAILED, said(str(failure)), stop_reason=failure.reason)
        elif main.cancelled():
            status = Status(State.FAILED, said(f'"{root.task.agent}" canceled itself.'), stop_reason="error")
        else:
            status = main.result()
        await self._close(root, status)

    async def _close(self, root: Frame, status: Status) -> None:
        while root.card.listens and await root.take_inbox(close=True):
            await self._journal.flush()
        for frame in self._active.keys() - {root}:
            self._cut_off(frame.task, frame.steps)
        for task in self._dormant.values():
            self._cut_off(task)
        self._end(root, status)
        await self._journal.seal()

    async def _suspend(self, root: Pipeline) -> None:
        self.control.suspending = True
        await self._unwind()
        root.job.steps.withdraw_prerecorded()
        pausing, task = self.control.pausing, root.frame.task
        if pausing and not pausing[0].state.finished:
            return await self._pause(root.frame, *pausing)
        ownership = await self._next_ownership()
        task.worked = int(root.frame.seconds_worked * 1000)
        self._journal.change.tasks[task.id] = task
        self._journal.change.ownership = ownership
        return await self._journal.seal()

    async def _next_ownership(self) -> Ownership:
        """A thread cannot be stopped. While one works for the run, the run stays ours, so that no step overlaps."""
        pace = self.control.pace
        with suppress(TimeoutError):
            async with asyncio.timeout(UNWIND):
                while pace.unfinished():
                    await asyncio.sleep(0.02)
        if unfinished := pace.unfinished():
            self._standby.keep_during(unfinished)
            return Ownership(owner=self._services.process, due_at=now() + LAST_LEASE)
        return Ownership(due_at=now())

    async def _pause(self, root: Frame, asker: Task, status: Status) -> None:
        settings = self._services.catalog.settings
        most = settings.limits.waiting_tasks
        if await self.control.read(lambda: self._services.store.count_waiting(root.task.caller.name)) >= most:
            already = counted(most, "of this caller's tasks already does", "of this caller's tasks already do")
            text = f"It could not wait for an answer: {already} (limits.waiting_tasks)."
            self._kinds.abandon(root.task, root.steps)
            return await self._close(root, Status(State.FAILED, said(text), stop_reason="run_limit"))
        assert status.waiting is not None
        approval_id = status.waiting.approval.id if status.waiting.approval else None
        for frame in next(frame.chain for frame in self._active if frame.task is asker):
            frame.log(replace(status, usage=frame.task.usage))
        change = self._journal.change
        change.records.append(about(asker, "paused", waiting_for=status.waiting.kind, approval=approval_id))
        change.ownership = Ownership(due_at=now() + int(settings.wait_days * DAY), paused=True, approval_id=approval_id)
        return await self._journal.seal()
