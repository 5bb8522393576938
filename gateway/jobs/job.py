"""A task while it is being worked on: the handle that every kind of agent runs with.

An agent starts from the top after each pause or crash. Whatever it does under a key is stored in its log and read back
the next time, so questions, child tasks, tool loops and recovery are one mechanism.
"""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from isthmus.gateway.agents.card import Card
from isthmus.gateway.audit.records import RecordKind, about
from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.options import CallOptions
from isthmus.gateway.jobs.output import OutputWriter
from isthmus.gateway.json import Json
from isthmus.gateway.names import card_of, tool_of
from isthmus.gateway.policy.resolution import Effective
from isthmus.gateway.tasks.events import Approval, Decision, Event, Received, Status, Step, Usage, Waiting
from isthmus.gateway.tasks.parts import Message, Part, digest, said
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import TaskView

if TYPE_CHECKING:
    from isthmus.gateway.runner.execution import Execution

T = TypeVar("T")

REMEMBERED = 200
"""How many earlier tasks of a context an agent is shown."""
PRELIMINARY = "~"
"""Starts the keys of steps that are not work, such as approvals, and so need not be read back."""


class Job:
    def __init__(
        self,
        run: Execution,
        view: TaskView,
        card: Card,
        steps: dict[str, Json],
        parent: Job | None,
        options: CallOptions,
    ) -> None:
        self.run = run
        self.services = run.services
        self.view = view
        self.task = view.task
        self.card = card
        self.kind = run.services.kinds[card.kind]
        self.parent = parent
        self.options = options
        self.steps = steps
        self.chain: tuple[Job, ...] = (*parent.chain, self) if parent else (self,)
        self.path = tuple(job.task.agent for job in self.chain)
        self.reserved = Usage()
        self.prerecorded: str | None = None
        """A step that was stored as begun together with the task, and has not begun yet."""
        self.out = OutputWriter(self)
        self._last = next((key for key in reversed(steps) if not key.startswith(PRELIMINARY)), None)
        """The newest stored step, until it has been read back: up to there the agent is only retracing its way."""
        self._clock = time.monotonic() - self.task.worked / 1000

    @property
    def message(self) -> Message:
        """The message that started the task."""
        return self.view.history[0]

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
    def policy(self) -> Effective:
        """The rules as they stand now: an edit applies to a run under way."""
        return self.services.catalog.policy(self.task.caller, self.path)

    @property
    def suspending(self) -> bool:
        """Whether the task is being put down, to be resumed later, rather than ended."""
        return self.run.suspending

    @property
    def seconds_worked(self) -> float:
        return time.monotonic() - self._clock

    def release(self) -> TaskView:
        """Gives up what was said, once the agent has stopped.

        A job is in reference cycles, and the collector counts objects rather than bytes, so it can be long in coming.
        """
        view, self.view, self.steps = self.view, TaskView(self.task), {}
        return view

    # The log

    def log(self, event: Event) -> None:
        self.task.worked = int(self.seconds_worked * 1000)
        self.view.fold(self.run.journal.change.log(self.task, event))

    def audit(self, kind: RecordKind, **detail: Json) -> None:
        self.run.journal.change.records.append(about(self.task, kind, **detail))

    def use(self, usage: Usage) -> None:
        for job in self.chain:
            job.task.usage += usage
            self.run.journal.change.tasks[job.task.id] = job.task

    def taint(self) -> None:
        """Marks the whole run as having read text that nobody vouches for."""
        for job in self.chain:
            if not job.task.tainted:
                job.task.tainted = True
                self.run.journal.change.tasks[job.task.id] = job.task

    def passed(self, message: Message) -> None:
        """Lets later tasks of the context see a message. An answer to a child is in the root's history too."""
        mark = digest(message)
        for task in (self.task,) if message is self.message else (self.task, self.chain[0].task):
            if mark not in task.passed:
                task.passed += (mark,)

    def has(self, key: str) -> bool:
        return key in self.steps

    def recall(self, key: str, shape: type[T] | Any = Any) -> T | Any:
        """A stored step as `shape`, or None."""
        if key == self._last:
            self._last = None
        return msgspec.convert(self.steps[key], shape) if key in self.steps else None

    def record(self, key: str, value: object = True) -> None:
        """Stores a step with the next commit. `flush` first if the outside world must not get ahead of it."""
        if key == self.prerecorded:
            self.prerecorded = None
        self.steps[key] = plain = msgspec.to_builtins(value)
        if not key.startswith(PRELIMINARY):
            self._last = None
        self.log(Step(key, plain))

    async def flush(self) -> None:
        await self.run.journal.flush()

    def working(self) -> AbstractAsyncContextManager[None]:
        """Surrounds work that would be lost if cut off. It waits to begin while the run is pausing or held."""
        return self.run.pace.step()

    async def step(self, key: str, shape: type[T] | Any, work: Callable[[], Awaitable[T]]) -> T:
        """Does `work` unless it has been done. A crash in the middle of it repeats it."""
        if not self.has(key):
            async with self.working():
                self.record(key, await work())
                await self.flush()
        result: T = self.recall(key, shape)
        return result

    async def begin(self, key: str) -> bool:
        """Stores that something unsafe to repeat is about to happen. False if it already was, so may have happened."""
        if self.recall(key):
            return False
        if key == self.prerecorded:
            self.steps[key], self.prerecorded = True, None
        else:
            self.record(key)
            await self.flush()
        return True

    # The caller

    def progress(self, message: Message) -> None:
        """Reports progress here and to the root's watchers, unless the agent is only retracing its steps."""
        if self._last is None:
            self.announce(message)

    def announce(self, message: Message) -> None:
        """Reports progress whatever is being retraced: for what the agent knows to be new, such as a turn."""
        message = self.out.message(message)
        self.log(Status(State.WORKING, message, self.task.usage))
        if self.parent:
            root = self.chain[0]
            root.log(Status(State.WORKING, self._attributed(message), root.task.usage))

    def _attributed(self, message: Message) -> Message:
        """A child's words as the root's caller gets them."""
        if self.parent is None:
            return message
        return msgspec.structs.replace(message, metadata={**(message.metadata or {}), "agent": self.task.agent})

    async def ask(
        self, key: str, question: Message, state: State = State.INPUT_REQUIRED, *, pinned: bool = False
    ) -> Message:
        """The root caller's answer. Until there is one, this pauses the whole run and does not return.

        `pinned` says that this process is keeping a connection open for the answer.
        """
        if not self.has(key):
            waiting = Waiting(self.task.id, key, process=self.services.process if pinned else None)
            await self.run.pause(self, Status(state, self._attributed(self.out.message(question)), waiting=waiting))
        answer: Message = self.recall(key, Message)
        await self.out.checkpoint.answer(key, answer)
        self.passed(answer)
        return answer

    async def approve(self, key: str, approval: Approval) -> Decision:
        """An approver's decision. Until there is one, this pauses the whole run and does not return."""
        if not self.has(key):
            await self.run.pause(self, self.awaiting(key, approval))
        decision: Decision = self.recall(key, Decision)
        return decision

    def awaiting(self, key: str, approval: Approval) -> Status:
        who = approval.approvers
        text = f"{approval.reason} This waits for {who}: `isthmus approvals approve {approval.id}`, or the console."
        return Status(
            State.INPUT_REQUIRED, said(text, {"approval_id": approval.id}), waiting=Waiting(self.task.id, key, approval)
        )

    async def hear(self, key: str, *, closing: bool = False) -> list[Message]:
        """Messages sent to the working task since it last listened. Only a root gets any.

        With `closing`, finding none ends its listening, so that no message can be accepted and then never read.
        """
        if self.parent:
            return []
        if not self.has(key):
            waiting = await self.run.inbox(closing)
            for inbox_id, message in waiting:
                self.log(Received(message))
                self.run.journal.change.heard.append(inbox_id)
            self.record(key, [message for _, message in waiting])
            if waiting:
                await self.flush()
        messages: list[Message] = self.recall(key, list[Message])
        for position, message in enumerate(messages):
            await self.out.checkpoint.answer(f"{key}.{position}", message)
            self.passed(message)
        return messages

    # Other tasks

    async def call(self, key: str, agent: str, parts: Sequence[Part], options: CallOptions | None = None) -> TaskView:
        """Runs `agent` as a child task and returns it once it has ended, in whatever state."""
        options = options or CallOptions()
        declared = self.card.callees
        if agent not in declared and card_of(agent) not in declared and not options.screening:
            raise Stopped(
                "denied", f'"{self.card.name}" may not call "{agent[:100]}": {self.card.file} does not list it.'
            )
        worked = True
        try:
            child = await self.run.call(self, key, agent, Message("user", tuple(parts)), options)
            worked = child.task.state is not State.REJECTED
        finally:
            self.ran = self.ran or (worked and not options.screening)
        return child

    async def earlier(self, most: int = REMEMBERED) -> list[TaskView]:
        """This agent's earlier tasks in the context, oldest first, less any that were turned away."""
        if not self.task.follows:
            return []
        store = self.services.store
        tasks = await self.run.read(lambda: store.earlier(self.task, most))
        admitted = (task for task in tasks if task.passed and task.state is not State.REJECTED)
        kept = [task for task in admitted if task.status.stop_reason != "guard"]
        if any(task.tainted for task in kept):
            self.taint()
        return await self.run.read(lambda: store.views(kept))

    async def history(self) -> list[Message]:
        """What was said before this task in its context."""
        if self.options.history is not None:
            return list(self.options.history)
        messages: list[Message] = []
        for view in await self.earlier():
            for message in view.history:
                if digest(message) in view.task.passed if message.role == "user" else not _about_approval(message):
                    messages.append(message)
            if parts := view.parts:
                messages.append(Message("agent", tuple(parts), view.task.id))
        return messages


def _about_approval(message: Message) -> bool:
    """The gateway's own words, which an agent must not take for something that it said."""
    return "approval_id" in (message.metadata or ())
