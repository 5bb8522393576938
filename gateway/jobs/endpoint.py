"""Paying for the model calls that a task's agent makes by itself, through the model endpoint."""

from __future__ import annotations

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from isthmus.gateway.errors import Failure, Stopped
from isthmus.gateway.guard.marking import outside_guard_prompt
from isthmus.gateway.jobs.endpoint_quotes import CountWanted, Quotes
from isthmus.gateway.jobs.frame import Frame
from isthmus.gateway.jobs.limits import Measure, granted
from isthmus.gateway.jobs.meter import Meter
from isthmus.gateway.jobs.reservation import Quote, Reservation
from isthmus.gateway.jobs.steps import Steps
from isthmus.gateway.models.calls import Call, CallRequest, Denial, Grant, Recount, Report
from isthmus.gateway.tasks.states import LIMITS

log = logging.getLogger(__name__)

LAST_REPORTS = 3.0
"""Seconds for which calls may still end by themselves once the agent has finished."""
CATCH_UP = 0.1
"""Seconds for what an agent said before a refused call to arrive."""

_STOPPED = "~stopped"
_CUT_SHORT = "~cut_short"
_FIRST_CALL = "~first_call"
_MEASURES: tuple[Measure, ...] = ("cost", "tokens", "turns")


class EndpointCalls:
    """Meters one task's calls, wherever they are served, and ends the task when it can pay for no more."""

    def __init__(self, frame: Frame, steps: Steps, meter: Meter, is_turn: bool) -> None:
        """`is_turn` says that the task has been counted as a turn, which covers its first call."""
        self.catch_up: Callable[[], Awaitable[None]] | None = None
        """For a kind that does not hear of its agent's work as it is done: fetches that before the task is stopped."""
        self._frame = frame
        self._steps = steps
        self._meter = meter
        self._is_turn = is_turn
        self._quotes = Quotes(frame)
        self._calls: dict[Call, asyncio.Task[None]] = {}
        self._context: contextvars.Context | None = None

    @property
    def shortfall(self) -> Stopped | None:
        """Set once the agent has been given an answer that a limit cut short, until an approver grants more."""
        cut = self._steps.recall(_CUT_SHORT, tuple[Failure, str, int])
        return Stopped(cut[0], cut[1]) if cut and cut[2] == self._grants() else None

    def open(self) -> None:
        """Takes calls from now until `close`, or the task's end. Raises `Stopped` if it has already met a limit."""
        if self._context is not None:
            return
        frame = self._frame
        if stopped := self._steps.recall(_STOPPED, tuple[Failure, str]):
            raise Stopped(*stopped)
        for limit in (limit for measure in _MEASURES for limit in self._meter.limits(measure)):
            if limit.refused:
                raise limit.stop(f"before a model call: {limit.state}.")
        self._context, frame.pinned = contextvars.copy_context(), True
        frame.run.services.calls.listen(frame.task.id, self._accept)

    async def close(self) -> None:
        """For an agent that has finished or asked a question. Its last call's usage may still be on its way."""
        self._stop_listening()
        if admitted := [paying for call, paying in self._calls.items() if call.verdict]:
            await asyncio.wait(admitted, timeout=LAST_REPORTS)
        await self.abort()

    async def abort(self) -> None:
        """Closes the calls in flight, and returns once each has been charged."""
        self._stop_listening()
        if unfinished := [paying for paying in self._calls.values() if paying.cancel()]:
            await asyncio.wait(unfinished)

    def _stop_listening(self) -> None:
        if self._context is not None:
            self._context = None
            self._frame.run.services.calls.stop_listening(self._frame.task.id, self._accept)

    def _accept(self, call: Call) -> None:
        def left_early() -> None:
            if call.report.ended and not isinstance(call.verdict, Grant):
                paying.cancel()

        def done(_: object) -> None:
            del self._calls[call]
            if stop := self._frame.stopped:
                call.decide(Denial(stop.reason, str(stop)))
            call.close()

        context = self._context and self._context.copy()
        paying = self._calls[call] = asyncio.create_task(self._decide(call), context=context)
        paying.add_done_callback(done)
        call.listeners.add(left_early)

    async def _decide(self, call: Call) -> None:
        frame = self._frame
        frame.run.pace.join(frame.chain)
        try:
            await self._pay(call)
        except CountWanted:
            call.decide(Recount())
        except Stopped as stop:
            if stop.reason in LIMITS:
                await self._end_task(stop)
            call.decide(Denial(stop.reason, str(stop)))
        except Exception:
            log.exception("A model call could not be metered", extra={"task_id": frame.task.id})
            call.decide(Denial("unavailable", "The call could not be metered. The gateway's log has the cause."))

    async def _pay(self, call: Call) -> None:
        frame, request = self._frame, call.request
        frame.check_access()
        if source := frame.policy.model_refused(request.model):
            frame.audit("refused", why="model", model=request.model)
            raise Stopped("denied", f'The model "{request.model}" is not allowed here ({source}).')
        added = [each.value for each in frame.policy.guard.prompts]
        guard_prompt = outside_guard_prompt(added) if frame.card.guards_prompts else ""
        if request.free:
            call.decide(Grant("", 0, guard_prompt))
            return await call.until(lambda: call.report.ended)
        quote = self._quotes.quote(request, guard_prompt)
        await self._take_turn(request)
        async with self._meter.paying(quote) as reservation:
            with self._meter.span(request.api, request.model, reservation.max_tokens) as span:
                call.listeners.add(partial(_narrow, reservation, call))
                unlimited = not (quote.price and quote.price.base.output) and not any(self._meter.limits("tokens"))
                call.decide(Grant(reservation.charge.id, reservation.max_tokens, guard_prompt, unlimited))
                try:
                    await call.until(lambda: call.report.ended)
                finally:
                    self._settle(reservation, quote, request, call.report)
                if call.report.final:
                    span.update(tokens=call.report.tokens, stop_reason=call.report.stop_reason or "unknown")
        return None

    async def _take_turn(self, request: CallRequest) -> None:
        if self._is_turn and not self._steps.has(_FIRST_CALL):
            self._steps.record(_FIRST_CALL, request.id)
        if self._steps.recall(_FIRST_CALL) != request.id:
            await self._meter.take_turn(f"~turn:{request.id}")

    def _settle(self, reservation: Reservation, quote: Quote, request: CallRequest, report: Report) -> None:
        if report.final and report.tokens:
            reservation.settle(self._quotes.usage(request, quote, report.tokens), request_id=report.request_id)
        elif report.failed:
            reservation.failed(report.status, report.request_id, billable=report.billable)
        elif report.billable or not report.ended:
            reservation.forfeit(report.request_id)
        else:
            reservation.release()
        # Some servers do not say that an answer ran into its limit.
        filled = report.final and report.tokens is not None and report.tokens.output >= reservation.max_tokens
        if (report.truncated or filled) and reservation.squeezed:
            stop = reservation.shortfall()
            self._steps.record(_CUT_SHORT, (stop.reason, str(stop), self._grants()))

    def _grants(self) -> int:
        return sum(len(granted(frame.steps, measure)) for frame in self._frame.chain for measure in _MEASURES)

    async def _end_task(self, stop: Stopped) -> None:
        """The refusal is held back until this is done, since the agent may do anything on hearing it."""
        frame = self._frame
        first = frame.stopped is None
        frame.stop(stop, grace=None)
        try:
            if first:
                self._steps.record(_STOPPED, (stop.reason, str(stop)))
            await self._steps.flush()
            if admitted := [paying for other, paying in self._calls.items() if isinstance(other.verdict, Grant)]:
                await asyncio.wait(admitted)
            await (self.catch_up() if self.catch_up else asyncio.sleep(CATCH_UP))
        finally:
            frame.stop(stop)


def _narrow(reservation: Reservation, call: Call) -> None:
    if call.report.tokens and not call.report.final:
        reservation.narrow(call.report.tokens)
