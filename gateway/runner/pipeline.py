"""The one door. Every task, root or child and whatever its protocol, is checked, performed and ended here."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from isthmus.gateway.agents.card import Card
from isthmus.gateway.agents.schemas import violation
from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.limits import own_limit, take_turn
from isthmus.gateway.jobs.meter import Quote, paying
from isthmus.gateway.money import from_usd
from isthmus.gateway.policy.resolution import Effective
from isthmus.gateway.tasks.events import Approval, Status, Usage
from isthmus.gateway.tasks.parts import Message, data_of, new_id, said
from isthmus.gateway.tasks.states import State

log = logging.getLogger(__name__)

OVERTIME = 30.0
"""Seconds that a step in hand gets to finish when a run pauses to ask for more time."""


def input_problem(card: Card, message: Message) -> str | None:
    data = data_of(message.parts)
    if card.input_schema and (problem := violation(card.input_schema, {} if data is None else data)):
        return f'The data does not fit the input_schema of "{card.name}": {problem}.'
    return None


def walks_through(card: Card, policy: Effective) -> bool:
    """Whether a root is admitted with nothing to wait for."""
    return not (policy.approvals or policy.guard.screens or card.price_per_call_usd)


async def perform(job: Job) -> Status:
    """Works on a task until it ends, and returns its last status for the caller to log."""
    with job.services.observer.task(job.task) as span:
        try:
            async with _timed(job):
                status = await _work(job)
        except Stopped as stop:
            status = _stopped(job, stop)
        except Exception:
            log.exception('The agent "%s" failed', job.task.agent, extra={"task_id": job.task.id})
            text = (
                f'"{job.task.agent}" failed unexpectedly. The gateway\'s log has the cause, under task {job.task.id}.'
            )
            status = _stopped(job, Stopped("error", text, ran=True))
        span.update(state=status.state.value, stop_reason=status.stop_reason)
        return status


async def _work(job: Job) -> Status:
    await _admit(job)
    answer = await job.kind.perform(job, job.card)
    job.out.answer(answer.parts)
    job.out.close()
    await job.out.checkpoint.result()
    schema = job.card.output_schema
    if schema and not job.options.output_schema and (problem := violation(schema, job.view.data)):
        raise Stopped("error", f'The answer does not fit the output_schema of "{job.card.name}": {problem}.', ran=True)
    note = job.out.message(said(answer.note)) if answer.note else None
    return Status(State.COMPLETED, note, job.task.usage, answer.stop_reason)


def _stopped(job: Job, stop: Stopped) -> Status:
    # A file's name can hold bytes that are not text, which the store would refuse.
    text = str(stop).encode(errors="backslashreplace").decode()
    try:
        job.out.close()
        # A remote's reason is as much its output as its answer is.
        if stop.reason != "guard":
            text = job.out.message(said(text)).text
    except Stopped as blocked:
        stop, text = blocked, str(blocked)
    if stop.ran is None:
        job.services.abandon(job.task, job.steps)
    ran = job.ran if stop.ran is None else stop.ran
    return Status(State.FAILED if ran else State.REJECTED, said(text), job.task.usage, stop.reason)


async def _admit(job: Job) -> None:
    task, card = job.task, job.card
    if source := job.policy.denied:
        raise Stopped("denied", f'{task.caller.name} may not use "{task.agent}" ({source}).')
    if lack := job.kind.missing(card):
        raise Stopped("error", lack)
    if job.parent and (problem := input_problem(card, job.message)):
        raise Stopped("error", problem)
    await job.out.checkpoint.opening()
    if job.options.turn:
        await take_turn(job, "~turn")
    if not job.has("~cleared"):
        await _clear(job)
    job.passed(job.message)
    if card.price_per_call_usd and not job.has("~paid"):
        price = from_usd(card.price_per_call_usd)
        async with paying(job, Quote(what=f'calling "{task.agent}"', fixed=price)) as reservation:
            reservation.settle(Usage(price))
            job.record("~paid")


async def _clear(job: Job) -> None:
    """Holds the task for its gates and approvals. They see the stored message, which is the one that then runs."""
    gates = [link.options.gate for link in job.chain if link.options.gate]
    rules = job.policy.approvals
    for gate in gates:
        await gate(job)
    if any(rule.when == "tainted" for rule in rules):
        await job.earlier()  # What the agent is about to remember taints it too.
    for rule in rules:
        if rule.when == "always" or job.chain[0].task.tainted:
            why = " now that the run has read flagged or outside text" if rule.when == "tainted" else ""
            reason = f'Calling "{job.task.agent}" needs approval{why} ({rule.source}).'
            approval = Approval(new_id(), "call", job.task.agent, reason, job.message.parts, rule.by)
            decision = await job.approve(f"~approval:{','.join(rule.by)}", approval)
            if not decision.approved:
                raise Stopped("denied", f'The call to "{job.task.agent}" was not approved: {decision.refusal}')
    if gates or rules:
        job.record("~cleared")


@asynccontextmanager
async def _timed(job: Job) -> AsyncIterator[None]:
    limit = own_limit(job, "seconds")
    if limit is None:
        yield
        return

    def why() -> str:
        return f"after {limit.show(limit.total)} of work, which is {limit.whose} limit ({limit.source})."

    if limit.left == 0:
        await limit.reached(why())
    if limit.negotiable and (request := limit.request(why())):
        loop = asyncio.get_running_loop()
        timer = loop.call_later(limit.left / 1000, job.run.request_pause, job, job.awaiting(*request), OVERTIME)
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
