"""One task's place in a run under way, as a stack frame is one call's place in a program."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

import msgspec

from isthmus.gateway.agents.admission import call_of
from isthmus.gateway.agents.card import Card
from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.audit.records import RecordKind, about
from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.control import RunControl
from isthmus.gateway.json import Json
from isthmus.gateway.names import tool_of
from isthmus.gateway.policy.calls import Call, Verdicts
from isthmus.gateway.policy.resolution import Effective
from isthmus.gateway.tasks.events import Approval, Event, Received, Status, Usage, Waiting
from isthmus.gateway.tasks.parts import Message, digest, said
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import Task, TaskView

WIND_UP = 1.0
"""Seconds that an agent which was told to stop gets to end by itself, and then to obey being canceled."""
ROUTED = "~routed"
HINTS = "~hints"
NOT_SELF = "not_self"
"""In the metadata of a request for approval: the rule that kept its own caller from giving it, when it was made."""


def rerouted(steps: dict[str, Json]) -> Message | None:
    """The message that took the place of a task's first, once its tool was known."""
    return msgspec.convert(steps[ROUTED], Message) if steps.get(ROUTED) else None


class TaskInfo(Protocol):
    """As much of a `Frame` as a kind of agent may use."""

    ran: bool
    """Set it once work has been done. A task that is stopped before then is `rejected` rather than `failed`."""

    @property
    def task(self) -> Task: ...
    @property
    def view(self) -> TaskView: ...
    @property
    def card(self) -> Card: ...
    @property
    def message(self) -> Message: ...
    @property
    def tool(self) -> str | None: ...
    @property
    def parent(self) -> TaskInfo | None: ...
    @property
    def chain(self) -> Sequence[TaskInfo]: ...
    @property
    def path(self) -> tuple[str, ...]: ...
    @property
    def catalog(self) -> Catalog: ...
    @property
    def policy(self) -> Effective: ...
    @property
    def suspending(self) -> bool: ...
    @property
    def pausing(self) -> bool: ...
    @property
    def seconds_worked(self) -> float: ...
    @property
    def traceparent(self) -> str | None: ...
    def check_access(self) -> None: ...
    def taint(self) -> None: ...
    def audit(self, kind: RecordKind, **detail: Json) -> None: ...


class Frame:
    """A task, its card, its stored steps and the tasks above it. All changes to the task go through here."""

    def __init__(
        self, run: RunControl, view: TaskView, card: Card, steps: dict[str, Json], parent: Frame | None
    ) -> None:
        self.run = run
        self.view = view
        self.task = view.task
        self.card = card
        self.steps = steps
        self.parent = parent
        self.chain: tuple[Frame, ...] = (*parent.chain, self) if parent else (self,)
        """From the root down to this one."""
        self.path = tuple(frame.task.agent for frame in self.chain)
        self._rerouted = rerouted(steps)
        self._judged: tuple[Catalog, Verdicts] | None = None
        self.reserved = Usage()
        """What calls in flight, here and below, may yet use."""
        self.stopped: Stopped | None = None
        """How the task must end, whatever its agent goes on to do."""
        self.pinned = False
        """Whether this process keeps something open for the task while it waits, and so should resume it."""
        self.scope: asyncio.Timeout | None = None
        """Surrounds the agent while it works, and cancels it on expiring."""
        self.collect: Callable[[], Awaitable[None]] | None = None
        """For a root that was sold and has been admitted: collects its payment, unless that has been done."""
        self._started = time.monotonic() - self.task.worked / 1000

    @property
    def message(self) -> Message:
        """The message that started the task."""
        return self._rerouted or self.view.history[0]

    def reroute(self, agent: str) -> None:
        """Takes up the steps `ROUTED` and `HINTS`: what could not be known of its tool when the task was sent."""
        self.task.agent, self._rerouted, self._judged = agent, rerouted(self.steps), None
        self.path = (*self.path[:-1], agent)

    @property
    def ran(self) -> bool:
        return self.task.ran

    @ran.setter
    def ran(self, ran: bool) -> None:
        self.task.ran = ran

    @property
    def tool(self) -> str | None:
        """The tool in `card.tool`."""
        return tool_of(self.task.agent)

    @property
    def catalog(self) -> Catalog:
        return self.run.services.catalog

    @property
    def policy(self) -> Effective:
        """The rules as they stand now: an edit applies to a run under way."""
        catalog = self.catalog
        verdicts = tuple(frame._verdicts(catalog) for frame in self.chain) if catalog.conditional else ()
        return catalog.policy(self.task.caller, self.path, verdicts)

    def _verdicts(self, catalog: Catalog) -> Verdicts:
        """The call is judged once for each version of the policies."""
        if self._judged and self._judged[0] is catalog:
            return self._judged[1]
        if not self.view.history:
            return catalog.verdicts(self.task.caller, self.task.agent, Call())
        call = call_of(self.card, self.message.parts, self.steps.get(HINTS))
        self._judged = catalog, catalog.verdicts(self.task.caller, self.task.agent, call)
        return self._judged[1]

    @property
    def suspending(self) -> bool:
        """Whether the task is being stopped to be resumed later, rather than ended."""
        return self.run.suspending

    @property
    def pausing(self) -> bool:
        """Whether it is being suspended to wait for a person, rather than for another process to take it over."""
        return self.suspending and self.run.pausing is not None and not self.run.journal.closed

    @property
    def seconds_worked(self) -> float:
        return time.monotonic() - self._started

    @property
    def traceparent(self) -> str | None:
        """The W3C header for a request made now on the task's behalf."""
        return self.run.services.observer.traceparent(self.task)

    def check_access(self) -> None:
        """If a policy now shuts the caller out of this task or one above it, stops that one and raises `Stopped`."""
        for frame in self.chain:
            if source := frame.policy.denied:
                text = f'{self.task.caller.name} may no longer use "{frame.task.agent}"{source.qualifier} ({source}).'
                frame.stop(Stopped("denied", text), grace=WIND_UP)
                raise Stopped("denied", text)

    def stop(self, reason: Stopped, grace: float | None = 0.0) -> None:
        """Ends the task from outside its agent, which starts no more work and is canceled after `grace` seconds.

        The first reason holds, and the first deadline. With no `grace`, a later call must set one.
        """
        self.stopped = self.stopped or reason
        if self.scope and self.scope.when() is None and grace is not None:
            loop = asyncio.get_running_loop()
            self.scope.reschedule(loop.time() + grace)
            loop.call_later(grace + 2 * WIND_UP, self._end_run_if_stuck)

    def _end_run_if_stuck(self) -> None:
        """An agent can swallow its cancellation, and whatever called it is then stuck too."""
        if self.scope and self.stopped:
            self.run.fail(self.stopped)

    async def unless_stopped(self) -> None:
        """Comes before any new work or question. It takes a moment to raise, since the agent may try in a loop."""
        for frame in self.chain:
            if frame.stopped:
                await asyncio.sleep(WIND_UP / 20)
                raise Stopped(frame.stopped.reason, str(frame.stopped))

    async def collect_payment(self) -> None:
        """Comes before any work or spending in the run. Raises `Stopped` if the run was sold and is not paid for."""
        if collect := self.chain[0].collect:
            await collect()

    def log(self, event: Event) -> None:
        self.task.worked = int(self.seconds_worked * 1000)
        self.view.fold(self.run.journal.change.log(self.task, event))

    def audit(self, kind: RecordKind, **detail: Json) -> None:
        self.run.journal.change.records.append(about(self.task, kind, **detail))

    def use(self, usage: Usage) -> None:
        """Counts `usage` against this task and each one above it."""
        for frame in self.chain:
            frame.task.usage += usage
            self.run.journal.change.tasks[frame.task.id] = frame.task

    def taint(self) -> None:
        """Marks the whole run as having read text that nobody vouches for."""
        for frame in self.chain:
            if not frame.task.tainted:
                frame.task.tainted = True
                self.run.journal.change.tasks[frame.task.id] = frame.task

    def passed(self, message: Message) -> None:
        """Lets later tasks of the context see a message. An answer to a child is in the root's history too."""
        mark = digest(message)
        for task in (self.task,) if message is self.message else (self.task, self.chain[0].task):
            if mark not in task.passed:
                task.passed += (mark,)

    async def take_inbox(self, close: bool) -> list[Message]:
        """Moves the messages that wait for a root into its log. If there are none, `close` stops it listening."""
        run = self.run
        waiting = await run.read(lambda: run.services.store.inbox(run.journal.lease, close))
        for inbox_id, message in waiting:
            self.log(Received(message))
            run.journal.change.heard.append(inbox_id)
        return [message for _, message in waiting]

    def awaiting(self, key: str, approval: Approval) -> Status:
        """The status of a task that waits for `approval`, whose decision is to be stored as the step `key`."""
        who, metadata = approval.approvers, {"approval_id": approval.id}
        if source := self.policy.not_self:
            who += f", other than {self.task.caller.name}"
            metadata[NOT_SELF] = str(source)
        text = f"{approval.reason} This waits for {who}: `isthmus approvals approve {approval.id}`, or the console."
        waiting = Waiting(self.task.id, key, approval, self.run.services.process if self.pinned else None)
        return Status(State.INPUT_REQUIRED, said(text, metadata), waiting=waiting)

    def release(self) -> TaskView:
        """Gives up what was said, once the agent has stopped.

        A frame is in reference cycles, and the collector counts objects rather than bytes, so it can be long in coming.
        """
        view, self.view, self.steps = self.view, TaskView(self.task), {}
        return view
