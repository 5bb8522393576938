"""Following a remote task until it ends or asks: on its stream while that lasts, and otherwise by asking after it."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress

from msgspec.structs import replace

from isthmus.adapters.a2a.client.failures import delay, explained, passing, stopped
from isthmus.adapters.a2a.client.link import STEP, Link
from isthmus.adapters.a2a.client.mirror import Mirror
from isthmus.adapters.a2a.client.remote import REQUEST_FAILURES, Remote, RequestFailure, Stream
from isthmus.adapters.a2a.wire.errors import Fault
from isthmus.adapters.a2a.wire.replies import RemoteError, Replies, Update
from isthmus.adapters.a2a.wire.requests import OLDER, Get, Subscribe
from isthmus.adapters.a2a.wire.speech import stands_alone
from isthmus.adapters.http.failures import HttpError
from isthmus.gateway.errors import Invalid, Stopped, TooLarge
from isthmus.gateway.jobs.endpoint import CATCH_UP
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.tasks.parts import said
from isthmus.gateway.tasks.states import State

FIRST_POLL = 0.02
SLOWEST_POLL = 2.0
STALE_SECONDS = 10
"""How long an agent that has been answered may go on showing the same question, before it counts as asked again."""
TRAILING_SECONDS = 1
"""How long to wait for a task to follow a last status that came with no answer."""
LINGER_SECONDS = 10
"""How long a stream that began with a message may stay open and silent, before that message counts as all."""


class Forgotten(Stopped):
    """The agent does not know the task."""


class Tracker:
    """Waits for one remote task, by stream or by polling."""

    def __init__(self, job: Job, remote: Remote, mirror: Mirror, link: Link, answered: str | None) -> None:
        """`answered` is the stamp of the question that the last message answered."""
        self._job = job
        self._remote = remote
        self._mirror = mirror
        self._link = link
        self._answered = answered
        self._since = time.monotonic()
        self._complaint: RemoteError | None = None
        self._streaming = False
        self._skipped = False
        job.endpoint.catch_up = self._catch_up

    async def follow(self, first: Update | None = None, stream: Stream | None = None) -> Update:
        """The update with which the task ended or paused. Raises `Stopped`."""
        last = await self._read(first, stream) if first else None
        if last is None:
            last = await self._reattach()
        if (self._skipped and self._link.task_id) or self._may_have_more(last):
            last = await self._confirm(last, in_full=True)
        if self._complaint and self._stands(last):
            return replace(last, refusal=explained(self._remote.card, self._complaint))
        if last.state is State.FAILED and last.message is None and self._complaint:
            return replace(last, message=said(str(self._complaint)))
        return last

    async def look(self, *, in_full: bool = False) -> Update:
        """The task as it stands, `in_full` with all its history. Raises one of `REQUEST_FAILURES`."""
        # A plain agent may take a query for part of the id.
        recent = None if in_full or self._link.route.interface.protocol_version == "plain" else 1
        update, stream = await self._ask(Get(self._task_id(), recent))
        if stream:
            await stream.close()
        return update

    async def _catch_up(self) -> None:
        """A stream needs only a moment. An agent that is polled has to be asked."""
        await asyncio.sleep(CATCH_UP)
        if not self._streaming:
            with suppress(*REQUEST_FAILURES, Stopped, TimeoutError):
                async with asyncio.timeout(SLOWEST_POLL):
                    update = await self.look()
                await self._mirror.take(update)

    def _may_have_more(self, last: Update) -> bool:
        """Some agents store an answer that they never put on the stream, or leave it in pieces in the history."""
        if self._link.task_id is None or last.standalone:
            return False
        stated = None if last.recalled else last.message
        if last.state is not State.COMPLETED:
            return bool(last.state and last.state.paused) and last.abridged and stated is None
        if self._mirror.has_text:
            return False
        if not last.whole:
            return stated is None
        return last.abridged and not (stated and stands_alone(stated))

    def _stands(self, update: Update) -> bool:
        """Whether the agent still waits at the question that it was sent a reply to."""
        same = update.message is None or (update.stamp is not None and update.stamp == self._answered)
        return bool(update.state and update.state.paused and same)

    async def _settles(self, update: Update) -> bool:
        await self._mirror.take(update)
        if update.state is None or update.state.running:
            return False
        stale = update.state.paused and update.stamp is not None and update.stamp == self._answered
        return not (stale and self._complaint is None and time.monotonic() - self._since < STALE_SECONDS)

    async def _read(self, first: Update, stream: Stream | None) -> Update | None:
        """None if the response ends or breaks while the task goes on."""
        update: Update | None = first
        self._streaming = stream is not None
        try:
            if stream and first.standalone:
                update = await self._read_messages(first, stream)
            while update:
                if self._link.task_id is None and update.task_id:
                    self._link = self._link.after(update)
                    self._job.steps.record(STEP, self._link)
                if await self._settles(update):
                    if stream and update.state and update.state.finished and not self._answers(update):
                        update = await self._trailing(update, stream)
                    if stream:
                        await stream.drain()
                    stream = None
                    return update
                await self._job.output.drain()
                update = await self._next(stream) if stream else None
        except REQUEST_FAILURES as failure:
            if isinstance(failure, TooLarge) or (isinstance(failure, HttpError) and failure.permanent):
                raise self._stopped(failure) from None
            self._complaint = failure if isinstance(failure, RemoteError) else None
        finally:
            self._streaming = False
            if stream:
                await stream.close()
        return None

    def _answers(self, update: Update) -> bool:
        return bool(update.message or update.standalone) or self._mirror.has_text

    async def _next(self, stream: Stream) -> Update | None:
        """An event that cannot be read costs only itself, and the stored task may make up for it."""
        while True:
            try:
                return await stream.next()
            except TooLarge:
                raise
            except Invalid:
                self._skipped = True

    async def _read_messages(self, first: Update, stream: Stream) -> Update:
        """A message should end its stream, but more may follow. Returns the first event of a task, or the ending."""
        update = None
        with suppress(HttpError, TimeoutError):
            async with asyncio.timeout(LINGER_SECONDS):
                update = await self._next(stream)
        if update is None:
            return first
        await self._mirror.take(replace(first, state=None))
        while update and update.standalone:
            await self._mirror.take(replace(update, state=None))
            await self._job.output.drain()
            update = await self._next(stream)
        return update or Update(state=State.COMPLETED, standalone=True)

    async def _trailing(self, last: Update, stream: Stream) -> Update:
        """Takes in what follows the last status."""
        deadline = asyncio.get_running_loop().time() + TRAILING_SECONDS
        with suppress(*REQUEST_FAILURES, TimeoutError):
            while True:
                # Only the wait is cut short, never the storing of what came.
                async with asyncio.timeout_at(deadline):
                    update = await stream.next()
                if update is None:
                    break
                await self._mirror.take(update)
                if update.whole and update.state is last.state:
                    # Nothing is left to ask for, and an agent that ends so may store nothing.
                    return replace(update, abridged=False)
        return last

    async def _reattach(self) -> Update:
        route = self._link.route
        # Only 1.0 promises that a subscription opens with the whole task. On any other, chunks could be missed.
        subscribing = route.streaming and route.interface.protocol_version not in OLDER
        pause, failures, heard = FIRST_POLL, 0, time.monotonic()
        while True:
            try:
                if await self._settles(update := await self.look()):
                    return update
                failures, heard = 0, time.monotonic()
                if self._complaint and route.interface.protocol_version in OLDER:
                    # Older servers leave a task `working` for ever when its agent raises.
                    raise self._stopped(self._complaint)
                if subscribing and not (update.state and update.state.paused):
                    subscribing, last = await self._subscribe()
                    if last:
                        return await self._confirm(last)
                    heard = time.monotonic()
                wait, pause = pause, min(pause * 1.5, SLOWEST_POLL)
            except REQUEST_FAILURES as failure:
                failures += 1
                wait = delay(failure, failures)
                if not passing(failure) or time.monotonic() + wait - heard > self._remote.limits.remote_idle_seconds:
                    raise self._stopped(failure) from None
            await asyncio.sleep(wait)

    async def _subscribe(self) -> tuple[bool, Update | None]:
        """Whether subscribing is worth doing again, and the update that settled the task if one did."""
        try:
            first, stream = await self._ask(Subscribe(self._task_id()))
        except REQUEST_FAILURES as failure:
            return passing(failure), None
        if first.whole:
            return True, await self._read(first, stream)
        if stream:
            await stream.close()
        return False, None

    async def _confirm(self, last: Update, *, in_full: bool = False) -> Update:
        """Sets the artifacts right by the stored task, in case the stream skipped or repeated a chunk."""
        try:
            stored = await self.look(in_full=in_full)
        except REQUEST_FAILURES:
            return last
        if stored.state is not last.state:
            return last
        await self._mirror.take(stored)
        return replace(stored, message=last.message, recalled=False) if last.message and not last.recalled else stored

    async def _ask(self, request: Get | Subscribe) -> tuple[Update, Stream | None]:
        job, interface = self._job, self._link.route.interface
        replies = Replies(interface.protocol_version, self._remote.limits.json_depth)
        return await self._remote.call(interface, request, replies, job.info.traceparent)

    def _task_id(self) -> str:
        if self._link.task_id is None:
            raise Stopped("error", f'"{self._remote.card.name}" stopped short, and named no task to ask about.')
        return self._link.task_id

    def _stopped(self, failure: RequestFailure) -> Stopped:
        card = self._remote.card
        if isinstance(failure, RemoteError) and (failure.fault is Fault.TASK_NOT_FOUND or failure.status == 404):
            if self._complaint is None:
                return Forgotten("error", f'"{card.name}" no longer knows the task. It may have restarted.', ran=True)
            failure = self._complaint
        gave_up = passing(failure) and failure is not self._complaint
        limit = f" The gateway waits {self._remote.limits.remote_idle_seconds:g} s (limits.remote_idle_seconds)."
        return stopped(failure, explained(card, failure) + (limit if gave_up else ""))
