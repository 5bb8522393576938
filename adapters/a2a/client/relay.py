"""One of our tasks as one remote task: its message out, questions and answers both ways, and its ending back."""

from __future__ import annotations

from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from isthmus.adapters.a2a.client.delivery import Delivery, Undelivered
from isthmus.adapters.a2a.client.discovery import Discovery
from isthmus.adapters.a2a.client.failures import explained, stopped
from isthmus.adapters.a2a.client.late_requests import LateRequests
from isthmus.adapters.a2a.client.link import STEP, Link
from isthmus.adapters.a2a.client.metering import Metering
from isthmus.adapters.a2a.client.mirror import Mirror
from isthmus.adapters.a2a.client.references import References
from isthmus.adapters.a2a.client.remote import REQUEST_FAILURES, Remote, RequestFailure
from isthmus.adapters.a2a.client.tracker import Forgotten, Tracker
from isthmus.adapters.a2a.wire.errors import Fault
from isthmus.adapters.a2a.wire.questions import Pending, Unclear, fitted, pending_in, worded
from isthmus.adapters.a2a.wire.replies import RemoteError, Update
from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.kind import Answer
from isthmus.gateway.tasks.parts import Message, Text, new_id, said
from isthmus.gateway.tasks.states import State

_ENDINGS = {State.FAILED: "failed", State.REJECTED: "rejected the task", State.CANCELED: "canceled the task"}


class Question(Struct, frozen=True):
    """What is stored of a question: enough for any process to fit a reply to it, or to ask it again."""

    message: Message
    pending: tuple[Pending, ...]
    state: State


class Relay:
    """Takes one task through its remote's questions to its ending."""

    def __init__(
        self, job: Job, remote: Remote, discovery: Discovery, late_requests: LateRequests, metering: Metering
    ) -> None:
        self._job = job
        self._remote = remote
        self._card = remote.card
        self._discovery = discovery
        self._late_requests = late_requests
        self._metering = metering
        self._opening = job.info.message
        self._references = References(job, remote.card)
        self._mirror = Mirror(job, self._references)

    async def run(self) -> Answer:
        job, number = self._job, 0
        while job.steps.has(f"answer:{number + 1}"):
            number += 1
        self._opening = await self._outward(job.info.message)
        last = await self._work(number)
        while last.state and last.state.paused:
            number += 1
            await self._ask(number, last, last.state)
            last = await self._work(number)
        if last.state not in _ENDINGS:
            return await self._mirror.answer(last)
        if last.message:
            await self._mirror.attach(last.message)
        reason = f": {last.message.text}" if last.message and last.message.text else ", and gave no reason."
        rejected = last.state is State.REJECTED
        text = f'"{self._card.name}" {_ENDINGS[last.state]}{reason}'
        raise Stopped(
            "refusal" if rejected else "error", text, ran=not (rejected and not number and self._mirror.empty)
        )

    async def _ask(self, number: int, last: Update, state: State) -> None:
        job = self._job
        refusal = last.refusal if number > 1 else None
        question = self._question(number - 1) if refusal else None
        if question is None:
            need = "authorization" if state is State.AUTH_REQUIRED else "more input"
            asked = self._mirror.question(last) or said(f'"{self._card.name}" needs {need}, and did not say what.')
            shown = await job.guard.offload(asked, job.guard.message, self._mirror.message(worded(asked)))
            question = Question(shown, pending_in(asked.parts), state)
        job.steps.record(f"question:{number}", question)
        job.steps.record(f"asked:{number}", last.stamp)
        job.output.close()
        parts = question.message.parts
        if refusal:
            parts = (Text(f"The reply was not taken, and the question stands. {refusal}"), *parts)
        await job.dialog.ask(f"answer:{number}", replace(question.message, parts=parts, id=new_id()), state)

    def _question(self, number: int) -> Question | None:
        stored: Question | None = self._job.steps.recall(f"question:{number}", Question)
        if stored:
            return stored
        # A task that an earlier release paused has its question only in its history.
        asked = [message for message in self._job.info.view.history if message.role == "agent"]
        return Question(asked[-1], pending_in(asked[-1].parts), State.INPUT_REQUIRED) if asked else None

    async def _outward(self, message: Message) -> Message:
        if not message.references:
            return message
        return replace(message, references=await self._references.outward(message.references))

    async def _work(self, number: int) -> Update:
        """Sends the task's first message or its `number`th answer, and follows the agent until it ends or asks."""
        if not self._card.metered:
            return await (self._answer(number) if number else self._open())
        async with self._metering.during(self._job, self._card, number):
            return await (self._answer(number) if number else self._open())

    async def _open(self) -> Update:
        card = self._card
        delivery = self._delivery(0)
        cause = f'The gateway was interrupted while it was sending the message to "{card.name}".'
        failure: RequestFailure | None = None
        if found := await self._rejoin() or await self._find():
            return found
        if card.safe_to_repeat or delivery.paid or not delivery.begun:
            try:
                link, first, stream = await delivery.send(self._opening, None)
            except Undelivered as undelivered:
                failure = undelivered.failure
                cause = explained(card, failure)
                if undelivered.certainly:
                    raise stopped(failure, cause, ran=False) from None
                if (isinstance(failure, RemoteError) and failure.fault) or card.safe_to_repeat or delivery.paid:
                    raise stopped(failure, cause) from None
            else:
                return await self._tracker(link).follow(first, stream)
            if found := await self._find():
                return found
        raise stopped(
            failure,
            f"{cause} It may have acted on the message, so that was not sent again. "
            f"If repeating it is harmless, set safe_to_repeat in {card.file}.",
            ran=True,
        )

    async def _rejoin(self) -> Update | None:
        """Takes up a send that this process kept open during a pause, for an agent that replies only at its end."""
        job = self._job
        if not self._late_requests.has(job.info.task.id) or Link.stored(job.steps.stored):
            return None
        async with job.steps.working():
            if (arrived := await self._late_requests.outcome(job.info.task.id)) is None:
                return None
            link, first = arrived
            job.steps.record(STEP, link)
        return await self._tracker(link).follow(first)

    async def _find(self) -> Update | None:
        """Takes up the remote task if its id is known. None if it is not, or if the agent never had it."""
        link = Link.stored(self._job.steps.stored)
        if link is None or link.task_id is None:
            return None
        try:
            return await self._tracker(link).follow()
        except Forgotten:
            # Only in these is the id stored before the agent has taken the message.
            if link.route.interface.protocol_version not in ("0.1", "plain"):
                raise
            return None

    async def _answer(self, number: int) -> Update:
        job = self._job
        link = Link.stored(job.steps.stored)
        assert link is not None, "a question is stored together with the task that asked it"
        reply: Message = await job.dialog.ask(f"answer:{number}", said(""))
        asked: str | None = job.steps.recall(f"asked:{number}")
        delivery = self._delivery(number)
        reply, question = await self._outward(reply), self._question(number)
        if not delivery.begun:
            try:
                link, first, stream = await delivery.send(fitted(reply, question.pending if question else ()), link)
            except Unclear:
                state = question.state if question else State.INPUT_REQUIRED
                return Update(state=state, stamp=asked, refusal='It must be "yes" or "no".')
            except Undelivered as undelivered:
                if undelivered.certainly:
                    return await self._turned_away(link, asked, undelivered)
            else:
                return await self._tracker(link, asked).follow(first, stream)
        # If the reply was lost after all, the agent still shows its question, and the caller is asked again.
        return await self._tracker(link, asked).follow()

    async def _turned_away(self, link: Link, asked: str | None, undelivered: Undelivered) -> Update:
        """The agent may have gone on by itself, as after a sign-in. If it still waits, so does our task."""
        failure, tracker, state = undelivered.failure, self._tracker(link), State.INPUT_REQUIRED
        if isinstance(failure, RemoteError) and failure.fault is Fault.TASK_NOT_FOUND:
            return await tracker.follow()
        with suppress(*REQUEST_FAILURES):
            now = await tracker.look()
            if not (now.state and now.state.paused) or (now.message and now.stamp != asked):
                return await tracker.follow(now)
            state = now.state
        return Update(state=state, stamp=asked, refusal=explained(self._card, failure))

    def _delivery(self, number: int) -> Delivery:
        return Delivery(self._job, self._remote, self._discovery, self._late_requests, number)

    def _tracker(self, link: Link, answered: str | None = None) -> Tracker:
        return Tracker(self._job, self._remote, self._mirror, link, answered)
