"""What passes between a working task and people: progress, questions, approvals and interjections."""

from __future__ import annotations

from typing import NoReturn

from msgspec.structs import replace

from isthmus.gateway.errors import NotConnected
from isthmus.gateway.jobs.frame import Frame
from isthmus.gateway.jobs.guards import TaskGuard
from isthmus.gateway.jobs.steps import Steps
from isthmus.gateway.tasks.events import Approval, Decision, Status, Waiting
from isthmus.gateway.tasks.parts import Data, Message, Text
from isthmus.gateway.tasks.states import State

_ACCOUNT = "~account:"


class Dialog:
    """One task's exchanges with the root's caller and with approvers. All of them pass the guards."""

    def __init__(self, frame: Frame, steps: Steps, guard: TaskGuard) -> None:
        self._frame = frame
        self._steps = steps
        self._guard = guard

    def progress(self, message: Message) -> None:
        """Reports progress here and to the root's watchers, unless the agent is only replaying its steps."""
        if not self._steps.replaying:
            self.announce(message)

    def announce(self, message: Message) -> None:
        """Reports progress whatever is being replayed: for what the agent knows to be new, such as a turn."""
        self._log(self._guard.message(message))

    async def report(self, message: Message) -> None:
        """As `announce`, but a large message is guarded off the event loop."""
        self._log(await self._guard.offload(message, self._guard.message, message))

    def _log(self, message: Message) -> None:
        frame = self._frame
        frame.log(Status(State.WORKING, message, frame.task.usage))
        if frame.parent:
            root = frame.chain[0]
            root.log(Status(State.WORKING, self._attributed(message), root.task.usage))

    async def ask(
        self, key: str, question: Message, state: State = State.INPUT_REQUIRED, *, pinned: bool = False
    ) -> Message:
        """The root caller's answer. Until there is one, this pauses the whole run and does not return.

        `pinned` says that this process is keeping a connection open for the answer.
        """
        frame = self._frame
        if not self._steps.has(key):
            await frame.unless_stopped()
            waiting = Waiting(frame.task.id, key, process=frame.run.services.process if pinned else None)
            shown = self._attributed(await self._guard.offload(question, self._guard.message, question))
            await frame.run.pause(frame.task, Status(state, shown, waiting=waiting))
        answer: Message = self._steps.recall(key, Message)
        await self._guard.answer(key, answer)
        frame.passed(answer)
        return answer

    async def approve(self, key: str, approval: Approval) -> Decision:
        """An approver's decision. Until there is one, this pauses the whole run and does not return."""
        frame = self._frame
        if not self._steps.has(key):
            await frame.unless_stopped()
            await frame.run.pause(frame.task, frame.awaiting(key, approval))
        decision: Decision = self._steps.recall(key, Decision)
        return decision

    async def wait_for_account(self, lack: NotConnected) -> NoReturn:
        """Pauses the whole run until its caller has connected. The task then starts again, and looks once more."""
        frame = self._frame
        await frame.unless_stopped()
        key = f"{_ACCOUNT}{sum(key.startswith(_ACCOUNT) for key in self._steps.stored)}"
        parts = (Text(f"{lack} The task then goes on by itself."), Data({"url": lack.url}))
        # Past the guards, since these are the gateway's own words and the link must stay whole.
        shown = self._attributed(Message("agent", parts, metadata={"account": lack.card}))
        waiting = Waiting(frame.task.id, key, account=lack.card)
        await frame.run.pause(frame.task, Status(State.AUTH_REQUIRED, shown, waiting=waiting))

    async def hear(self, key: str, *, closing: bool = False) -> list[Message]:
        """Messages sent to the working task since it last listened. Only a root gets any.

        With `closing`, finding none ends its listening, so that no message can be accepted and then never read.
        """
        frame, steps = self._frame, self._steps
        if frame.parent:
            return []
        if not steps.has(key):
            waiting = await frame.take_inbox(closing)
            steps.record(key, waiting)
            if waiting:
                await steps.flush()
        messages: list[Message] = steps.recall(key, list[Message])
        for position, message in enumerate(messages):
            await self._guard.answer(f"{key}.{position}", message)
            frame.passed(message)
        return messages

    def _attributed(self, message: Message) -> Message:
        """A child's words as the root's caller gets them."""
        if self._frame.parent is None:
            return message
        return replace(message, metadata={**(message.metadata or {}), "agent": self._frame.task.agent})
