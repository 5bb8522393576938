"""Getting one message to a remote agent: by a route that it knows, and never twice unless its card allows that."""

from __future__ import annotations

import asyncio
import uuid
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from isthmus.adapters.a2a.client.discovery import Discovery, Route
from isthmus.adapters.a2a.client.failures import delay, passing, untouched
from isthmus.adapters.a2a.client.late_requests import LateRequests
from isthmus.adapters.a2a.client.link import STEP, Link, earlier_context
from isthmus.adapters.a2a.client.remote import REQUEST_FAILURES, Remote, RequestFailure, Stream
from isthmus.adapters.a2a.wire.errors import Fault
from isthmus.adapters.a2a.wire.remote_cards import RemoteCard
from isthmus.adapters.a2a.wire.replies import RemoteError, Replies, Update
from isthmus.adapters.a2a.wire.requests import Send
from isthmus.adapters.chain.buying import has_paid, paying_if_asked
from isthmus.adapters.http.x402 import Payment
from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.tasks.labels import labelled
from isthmus.gateway.tasks.parts import Message, new_id

ATTEMPTS = 4
LONGEST_WAIT = 60
"""A `Retry-After` beyond this many seconds is passed on to the caller instead."""
_ARRIVAL_SECONDS = 1


def sent(number: int) -> str:
    """The step that says that a message may have gone out."""
    return f"sent:{number}"


class Delivered(NamedTuple):
    """A message that the agent took, with its first reply and any stream that follows."""

    link: Link
    first: Update
    stream: Stream | None


class Undelivered(Exception):
    """A message that the agent is not known to have taken."""

    def __init__(self, failure: RequestFailure, *, certainly: bool) -> None:
        self.failure = failure
        self.certainly = certainly
        """If not, the agent may have the message after all."""


class Delivery:
    """`number` counts the task's messages from 0. Any but the first answers the remote task that `link` names."""

    def __init__(
        self, job: Job, remote: Remote, discovery: Discovery, late_requests: LateRequests, number: int
    ) -> None:
        self._job = job
        self._remote = remote
        self._discovery = discovery
        self._late_requests = late_requests
        self._key = sent(number)
        # The same on every attempt, so that an agent that drops duplicates can tell.
        self._message_id = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{job.info.task.id}/{number}"))
        self._maybe_sent = self.begun
        self._payment: Payment | None = None

    @property
    def begun(self) -> bool:
        return bool(self._job.steps.recall(self._key))

    @property
    def paid(self) -> bool:
        """A payment buys one task however often it is sent, so the message that it goes with may be sent again."""
        return has_paid(self._job, self._key)

    async def send(self, message: Message, link: Link | None) -> Delivered:
        """Raises `Undelivered`, or `Stopped`."""
        return await paying_if_asked(self._job, self._remote.card, self._key, partial(self._send, message, link))

    async def _send(self, message: Message, link: Link | None, payment: Payment | None) -> Delivered:
        job, card, self._payment = self._job, self._remote.card, payment
        message = replace(message, role="user", parts=labelled(message.parts), id=self._message_id)
        context_id = None if link else await earlier_context(job, card)
        failures = 0
        while True:
            try:
                return await (self._attempt(message, link) if link else self._first(message, context_id))
            except REQUEST_FAILURES as failure:
                self._discovery.doubt()
                failures += 1
                wait = delay(failure, failures)
                # A seller that answers with an error may leave the payment uncashed, and would then work again.
                repeatable = card.safe_to_repeat or (payment is not None and not isinstance(failure, RemoteError))
                safe = not self._maybe_sent or (repeatable and link is None)
                if not (safe and passing(failure) and failures < ATTEMPTS and wait <= LONGEST_WAIT):
                    raise Undelivered(failure, certainly=not self._maybe_sent) from None
            await asyncio.sleep(wait)

    async def _first(self, message: Message, context_id: str | None) -> Delivered:
        discovery = self._discovery
        found = await discovery.known()
        if proven := discovery.proven:
            try:
                return await self._attempt(message, self._proposed(proven, message, context_id), new=True)
            except RemoteError as error:
                if not error.wrong_interface:
                    raise
            discovery.proven = None
            found = await discovery.card(0)
        telling: RemoteError | None = None
        for route in discovery.routes(found):
            try:
                delivered = await self._attempt(message, self._proposed(route, message, context_id), new=True)
            except RemoteError as error:
                if not error.wrong_interface:
                    if not _misunderstood(error, route):
                        raise
                    telling = error if telling is None or not route.streaming else telling
            else:
                discovery.proven = route
                return delivered
        raise telling or self._nowhere(found)

    def _proposed(self, route: Route, message: Message, context_id: str | None) -> Link:
        if message.extensions:
            route = replace(route, interface=replace(route.interface, extensions=message.extensions))
        if route.interface.protocol_version in ("0.1", "plain"):
            return Link(route, self._message_id, context_id or new_id())
        return Link(route, None, context_id)

    async def _attempt(self, message: Message, link: Link, *, new: bool = False) -> Delivered:
        job, route = self._job, link.route
        request = Send(
            message, route.streaming, link.task_id, None, link.context_id, False, 1, message.request_metadata
        )
        replies = Replies(route.interface.protocol_version, self._remote.limits.json_depth, job.info.view.artifacts)
        sending, ran = None, job.info.ran
        try:
            async with job.steps.working():
                if new and link.task_id:
                    job.steps.record(STEP, link)
                if not (new and self._remote.card.safe_to_repeat):
                    await job.steps.begin(self._key)
                if self._remote.card.metered:
                    await job.steps.flush()  # Any replica may be asked for a call, and must find the task working.
                job.info.ran = True
                trace, tag = job.info.traceparent, job.info.task.id if self._remote.card.metered == "tagged" else None
                calling = self._remote.call(route.interface, request, replies, trace, tag, self._payment)
                sending = asyncio.create_task(calling)
                # In 0.1 a send lasts as long as the work, but the task is ours to name, so it can be found again.
                await asyncio.wait(
                    [sending], timeout=_ARRIVAL_SECONDS if route.interface.protocol_version == "0.1" else None
                )
                if sending.done():
                    return self._taken(link, *sending.result())
            return self._taken(link, *await asyncio.shield(sending))
        except asyncio.CancelledError:
            if sending:
                self._late_requests.keep(job.info.task.id, link, sending)
            elif job.info.suspending and self.begun and not self._maybe_sent:
                job.steps.record(self._key, False)
            raise
        except (*REQUEST_FAILURES, Stopped) as failure:
            self._maybe_sent = self._maybe_sent or not (isinstance(failure, Stopped) or untouched(failure))
            if not self._maybe_sent:
                job.info.ran = ran
                job.steps.record(self._key, False)
                if new and link.task_id:
                    job.steps.record(STEP, None)
            raise

    def _taken(self, link: Link, first: Update, stream: Stream | None) -> Delivered:
        link = link.after(first)
        self._job.steps.record(STEP, link)
        return Delivered(link, first, stream)

    def _nowhere(self, found: RemoteCard) -> Stopped:
        card = self._remote.card
        self._discovery.doubt()
        text = f'"{card.name}" takes no version of A2A at the address in {card.file}.'
        if found.elsewhere:
            text += f" Its Agent Card points to {found.elsewhere[0]}; if you trust that, name it as the endpoint."
        return Stopped("error", text, ran=self._maybe_sent)


def _misunderstood(error: RemoteError, route: Route) -> bool:
    """Whether this may be how an agent turns away a version, or a stream, that it does not have."""
    if error.fault is Fault.UNSUPPORTED_OPERATION:
        return route.streaming
    return error.fault is Fault.INVALID_REQUEST or (error.fault is None and error.status in (400, 415, 422, 501))
