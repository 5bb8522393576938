"""Admitting a task, having its kind perform it, and ending it.

Every task comes through here, root or child and whatever its protocol, so nothing gets round access, guards, approvals
or cost.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from msgspec.structs import replace

from isthmus.gateway.agents.admission import denial
from isthmus.gateway.agents.card import Card
from isthmus.gateway.agents.sales import COLLECTING, SALE, SETTLED, must_pay
from isthmus.gateway.agents.schemas import find_violation
from isthmus.gateway.errors import Invalid, NotConnected, Stopped, unexpected
from isthmus.gateway.jobs.frame import HINTS, ROUTED, Frame
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.kind import Answer
from isthmus.gateway.jobs.limits import own_limit
from isthmus.gateway.jobs.reservation import Quote
from isthmus.gateway.money import from_usd
from isthmus.gateway.names import tool_of
from isthmus.gateway.policy.calls import hints_of
from isthmus.gateway.policy.resolution import APPROVAL_STEP, Effective
from isthmus.gateway.runner.collection import Collection
from isthmus.gateway.runner.kinds import KindRegistry
from isthmus.gateway.tasks.events import Approval, Decision, Status, Usage
from isthmus.gateway.tasks.parts import Message, data_of, new_id, said
from isthmus.gateway.tasks.states import State

log = logging.getLogger(__name__)

OVERTIME = 30.0
"""Seconds that a step in flight gets to finish when a run pauses to ask for more time."""


async def input_problem(card: Card, message: Message) -> str | None:
    data = data_of(message.parts)
    if card.input_schema and (problem := await find_violation(card.input_schema, {} if data is None else data)):
        return f'The data does not fit the input_schema of "{card.name}": {problem}.'
    return None


def admitted_at_once(card: Card, policy: Effective) -> bool:
    """Whether a root is admitted with nothing to wait for."""
    refused = card.unmetered and policy.unmetered.value == "deny"
    priced = card.price_per_call_usd or card.sell
    return not (refused or priced or policy.conditional or policy.approvals or policy.guard.screens)


class Pipeline:
    """Takes one task from admission to its last status."""

    def __init__(self, frame: Frame, job: Job, kinds: KindRegistry, parent: Pipeline | None) -> None:
        self.frame = frame
        self.job = job
        self._kinds = kinds
        self._kind = kinds[frame.card.kind]
        inherited = parent._gates if parent else []
        self._gates: list[Callable[[Job], Awaitable[None]]] = [*inherited, *filter(None, [job.options.gate])]

    async def run(self) -> Status:
        """Works on the task until it ends, and returns its last status for the caller to log."""
        task = self.frame.task
        with self.frame.run.services.observer.task(task) as span:
            try:
                async with _stoppable(self.frame):
                    status = await self._work()
            except Stopped as stop:
                status = await self._stopped(stop)
            except Exception:
                log.exception('The agent "%s" failed', task.agent, extra={"task_id": task.id})
                status = await self._stopped(unexpected(task.agent, task.id))
            span.update(state=status.state.value, stop_reason=status.stop_reason)
            return status

    async def _work(self) -> Status:
        try:
            await self._learn_tool()
            async with _time_limit(self.frame):
                await self._admit()
                await self._collect_payment()
                return await self._perform()
        except NotConnected as lack:
            if lack.url is None:
                raise
            await self.job.dialog.wait_for_account(lack)

    async def _learn_tool(self) -> None:
        """Comes before every rule, since a rule may depend on the tool, its settled arguments and its hints.

        When the task was sent, its caller may have had no account at the server, or the server may have been starting.
        """
        frame, card = self.frame, self.frame.card
        if frame.parent:
            frame.parent.check_access()
        if not card.has_tools or self.job.steps.has(ROUTED):
            return
        listed = frame.catalog.policy(frame.task.caller, frame.path)
        if (card.has_accounts or listed.conditional) and not listed.denied:
            await self._route()

    async def _admit(self) -> None:
        frame, job = self.frame, self.job
        task, card, message = frame.task, frame.card, frame.message
        if denied := denial(card, task.agent, task.caller.name, frame.policy):
            raise Stopped("denied", denied.text)
        if must_pay(card, task.caller) and SALE not in frame.chain[0].steps and not job.options.screening:
            advice = 'Call it directly, or through a card that has "sell".'
            raise Stopped("denied", f'"{card.name}" is sold, and this run was not paid for. {advice}')
        if lack := self._kind.missing(card):
            raise Stopped("error", lack)
        if frame.parent and (problem := await input_problem(card, message)):
            raise Stopped("error", problem)
        await job.guard.opening()
        if job.options.turn:
            await job.meter.take_turn("~turn")
        if not job.steps.has("~cleared"):
            await self._await_approvals()
        frame.passed(message)
        if card.price_per_call_usd and not job.steps.has("~paid"):
            price = from_usd(card.price_per_call_usd)
            async with job.meter.paying(Quote(what=f'calling "{task.agent}"', fixed=price)) as reservation:
                reservation.settle(Usage(price))
                job.steps.record("~paid")

    async def _collect_payment(self) -> None:
        """A model or a conversation works only through the meter and its children, which collect it when they begin."""
        frame, steps = self.frame, self.job.steps
        if steps.has(SALE):
            frame.collect = Collection(frame, steps).collect
        root = frame.chain[0]
        if root.collect is None or frame.card.output == "model":
            return
        if frame.card.has_tools and frame.tool is None:
            return  # No tool was picked, so its kind will only say why.
        if frame.card.remote and not (SETTLED in root.steps or root.steps.get(COLLECTING)):
            await self._kind.reach(frame.card, frame.task.caller)
        await frame.collect_payment()

    async def _route(self) -> None:
        frame, caller = self.frame, self.frame.task.caller

        def allows(agent: str) -> bool:
            return bool(frame.parent) or (caller.in_scope(agent) and not frame.catalog.policy(caller, (agent,)).denied)

        tools = await self._kind.abilities(frame.card, caller, patient=True)
        try:
            agent, message = await self._kinds.route(frame.card, caller, frame.task.agent, frame.message, allows)
        except Invalid as invalid:
            raise Stopped("error", str(invalid)) from None
        changed = (agent, message) != (frame.task.agent, frame.message)
        hints = next((hints_of(tool.annotations) for tool in tools if tool.name == tool_of(agent)), None)
        self.job.steps.record(ROUTED, message if changed else None)
        self.job.steps.record(HINTS, hints)
        frame.reroute(agent)

    async def _await_approvals(self) -> None:
        """Gates and approvers see the stored message, which is the one that then runs."""
        frame, job = self.frame, self.job
        agent, rules = frame.task.agent, frame.policy.approvals
        for gate in self._gates:
            await gate(job)
        if any(rule.when == "tainted" for rule in rules):
            await job.history.earlier()  # What the agent is about to remember taints it too.
        # A refusal stands, whatever has since become of the rule that asked.
        for step in [key for key in job.steps.stored if key.startswith(APPROVAL_STEP)]:
            decision: Decision = job.steps.recall(step, Decision)
            if not decision.approved:
                raise Stopped("denied", f'The call to "{agent}" was not approved: {decision.refusal}')
        for rule in frame.policy.approvals_due(frame.chain[0].task.tainted):
            why = " now that the run has read flagged or outside text" if rule.when == "tainted" else ""
            reason = f'Calling "{agent}"{rule.source.qualifier} needs approval{why} ({rule.source}).'
            await job.dialog.approve(rule.step, Approval(new_id(), "call", agent, reason, frame.message.parts, rule.by))
        if self._gates or rules:
            job.steps.record("~cleared")

    async def _perform(self) -> Status:
        frame, job, card = self.frame, self.job, self.frame.card
        if card.unmetered and not frame.task.unmetered:
            frame.task.unmetered = True
            frame.use(Usage(unmetered=True))
        try:
            answer = await self._kind.perform(job, card)
            await job.endpoint.close()
        except Exception:
            await job.endpoint.close()
            if job.endpoint.shortfall is None:
                raise
            answer = Answer()
        finally:
            await job.endpoint.abort()
        if frame.stopped:
            raise frame.stopped
        if frame.parent is None:
            await frame.collect_payment()
        await job.output.write_answer(answer.parts)
        if job.endpoint.shortfall:
            raise job.endpoint.shortfall
        job.output.finish()
        await job.guard.result()
        schema = None if job.options.output_schema else card.output_schema
        if schema and (problem := await find_violation(schema, frame.view.data)):
            raise Stopped("error", f'The answer does not fit the output_schema of "{card.name}": {problem}.', ran=True)
        note = said(answer.note) if isinstance(answer.note, str) else answer.note
        shown = await job.guard.offload(note, job.guard.message, note) if note and note.text else None
        return Status(State.COMPLETED, shown, frame.task.usage, answer.stop_reason)

    async def _stopped(self, stop: Stopped) -> Status:
        frame, job = self.frame, self.job
        # A file's name can hold bytes that are not text, which the store would refuse.
        text = str(stop).encode(errors="backslashreplace").decode()
        try:
            job.output.close()
            # A remote's reason is as much its output as its answer is.
            if stop.reason != "guard":
                text = (await job.guard.offload(text, job.guard.message, said(text))).text
        except Stopped as blocked:
            stop, text = blocked, str(blocked)
        if stop.ran is None:
            self._kinds.abandon(frame.task, frame.steps)
        # Only a task that its caller has not paid for is called rejected.
        ran = bool(frame.steps.get(COLLECTING)) or (frame.ran if stop.ran is None else stop.ran)
        if not ran and frame.parent is None:
            frame.task.usage = replace(frame.task.usage, unmetered=False)
        return Status(State.FAILED if ran else State.REJECTED, said(text), frame.task.usage, stop.reason)


@asynccontextmanager
async def _stoppable(frame: Frame) -> AsyncIterator[None]:
    """Gives `Frame.stop` the last word, also over an agent that catches every error."""
    try:
        async with asyncio.timeout(None) as frame.scope:
            yield
    except Exception:
        if frame.stopped is None:
            raise
    finally:
        frame.scope = None
    if frame.stopped:
        raise frame.stopped


@asynccontextmanager
async def _time_limit(frame: Frame) -> AsyncIterator[None]:
    limit = own_limit(frame, "seconds")
    if limit is None:
        yield
        return

    def why() -> str:
        return f"after {limit.show(limit.total)} of work, which is {limit.whose} limit ({limit.source})."

    if limit.left == 0:
        await limit.reached(why())
    if limit.negotiable and (request := limit.request(why())):
        loop, waiting = asyncio.get_running_loop(), frame.awaiting(*request)
        timer = loop.call_later(limit.left / 1000, frame.run.request_pause, frame.task, waiting, OVERTIME)
        try:
            yield
        finally:
            timer.cancel()
        return
    try:
        async with asyncio.timeout(limit.left / 1000) as deadline:
            yield
    except TimeoutError:
        if deadline.expired():
            raise limit.stop(why()) from None
        raise
