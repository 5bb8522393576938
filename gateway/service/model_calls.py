"""The serving side of a call to the model endpoint: finding the task that it is for, and having it paid for."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from msgspec.structs import replace

from isthmus.gateway.errors import Unavailable
from isthmus.gateway.jobs.services import Services
from isthmus.gateway.models.bounds import with_margin
from isthmus.gateway.models.calls import Call, CallRequest, Denial, Grant, Recount
from isthmus.gateway.service.tasks import is_id
from isthmus.gateway.signals import Signal
from isthmus.gateway.tasks.states import LIMITS
from isthmus.gateway.tasks.task import Task, TaskView

PATIENCE = 3.0
"""Seconds at shutdown for which calls may still wait for another process to pay."""
_STOPPING = Denial("unavailable", "The gateway is shutting down. The call was not made.")


class CallDenied(Exception):
    """A call that is not made, and so costs nothing."""

    def __init__(self, denial: Denial) -> None:
        super().__init__(denial.message)
        self.reason = denial.reason


def _denied(message: str) -> CallDenied:
    return CallDenied(Denial("denied", message))


class ModelCalls:
    """Admits the calls that reach this process."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._exchange = services.calls
        self._in_flight: set[Call] = set()
        self._requests = 0
        self._left = Signal()
        self._turning_away = False

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Surrounds a request from its first byte, so that a shutdown waits for it."""
        self._requests += 1
        try:
            yield
        finally:
            self._requests -= 1
            self._left.notify()

    async def task_for(self, card_name: str, tag: str | None) -> str:
        """The task that a call with that card's key is for. `tag` is the id that the call itself gives."""
        card = self._services.catalog.cards.get(card_name)
        if card is None or card.metering is None:
            raise _denied(f'This key is for "{card_name}", which is not a card with "metered".')
        if card.metering == "serial":
            return await self._task_in_turn(card_name)
        if tag is None:
            raise _denied(f'"{card_name}" is tagged, so each call needs the header "baggage" that came with its task.')
        task = await self._services.store.task(tag) if is_id(tag) else None
        if task is None or task.card_name != card_name:
            raise _denied(f'The task that "baggage" names is not one of "{card_name}".')
        return task.id

    async def _task_in_turn(self, card_name: str) -> str:
        for first in await self._services.serial.tasks(card_name, 1):
            if first.ended:
                await self._services.serial.note_activity(first.task_id)
            return first.task_id
        raise _denied(f'No task of "{card_name}" is working, so there is nothing to charge the call to.')

    @asynccontextmanager
    async def admitted(
        self,
        task_id: str,
        request: CallRequest,
        count: Callable[[], Awaitable[int | None]],
        check_key: Callable[[], Awaitable[object]],
    ) -> AsyncIterator[tuple[Call, Grant]]:
        """Waits for as long as the run does. Raises `CallDenied`, or what `check_key` does once it has waited.

        The block tells the call how it goes, and must stop if the call is closed.
        """
        if request.input_tokens is None and request.countable:
            request = await _counted(request, count)
        while True:
            async with self._asked(task_id, request) as call:
                match call.verdict:
                    case Grant() as grant if not call.closed:
                        yield call, grant
                        return
                    case Denial() as denial:
                        raise CallDenied(denial)
            if isinstance(call.verdict, Recount):
                request = await _counted(request, count)
            await check_key()

    async def finish(self, seconds: float) -> None:
        """Gives the calls in flight that long to end, and then closes them."""
        await self._quiet(min(PATIENCE, seconds / 2))
        self._turning_away = True
        self._exchange.turn_away(_STOPPING)
        await self._quiet(seconds - min(PATIENCE, seconds / 2))
        for call in list(self._in_flight):
            call.decide(_STOPPING)
            call.close()
        await self._quiet(1)

    async def tell_others(self) -> None:
        """The last reports must be stored before the process ends, or their calls would be charged in full."""
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(PATIENCE):
                await self._exchange.write()

    async def _quiet(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._requests:
                    await self._left.wait()

    @asynccontextmanager
    async def _asked(self, task_id: str, request: CallRequest) -> AsyncIterator[Call]:
        if not self._exchange.pays_for(task_id):
            _check_working(await self._services.store.task(task_id))
            if self._turning_away:
                raise CallDenied(_STOPPING)
        call = Call(task_id, request)
        self._in_flight.add(call)
        try:
            self._exchange.ask(call)
            await call.until(lambda: call.verdict or call.closed)
            yield call
        finally:
            call.tell(replace(call.report, ended=True))
            self._in_flight.discard(call)


def _check_working(task: Task | None) -> None:
    """A task that waits for an approver, or for another task of its run, is still at work as far as its agent knows."""
    if task is None:
        raise _denied("The task is not known.")
    if task.state.finished:
        view = TaskView(task)
        if view.failure in LIMITS:
            raise CallDenied(Denial(view.failure, "The task has ended at a limit, and can pay for no more calls."))
        raise _denied(f"The task has ended: it is {task.state}.")
    if (waiting := task.status.waiting) and waiting.task_id == task.id and not waiting.approval:
        raise _denied("The task waits for its caller's answer, and can make no call until then.")


async def _counted(request: CallRequest, count: Callable[[], Awaitable[int | None]]) -> CallRequest:
    estimate = await count()
    bounds = [each for each in (request.input_tokens, estimate and with_margin(estimate)) if each is not None]
    return replace(request, input_tokens=min(bounds, default=None), countable=False)
