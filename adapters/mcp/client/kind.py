"""The `mcp` kind: an MCP server as an agent whose skills are its tools."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NoReturn

import msgspec
from msgspec.structs import replace

from isthmus.adapters.chain.buying import paying_if_asked
from isthmus.adapters.http.credentials import Credentials
from isthmus.adapters.http.x402 import Payment
from isthmus.adapters.mcp.client.arguments import arguments, find, is_plain_text, pick, settled
from isthmus.adapters.mcp.client.calls import Call
from isthmus.adapters.mcp.client.card import McpCard
from isthmus.adapters.mcp.client.open_calls import OpenCalls
from isthmus.adapters.mcp.client.outcomes import (
    About,
    Asking,
    Broken,
    Down,
    NeedsAccount,
    NeedsPayment,
    Question,
    Reply,
    Result,
)
from isthmus.adapters.mcp.client.payments import unless_demand
from isthmus.adapters.mcp.client.questions import put
from isthmus.adapters.mcp.client.remotes import OpenRemote, Remotes
from isthmus.adapters.process.children import Children
from isthmus.gateway.agents.offers import Ability
from isthmus.gateway.agents.time_limit import limited
from isthmus.gateway.config.problems import Key
from isthmus.gateway.errors import Invalid, Stopped, Unreachable
from isthmus.gateway.home.live import Home
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.kind import Answer, Kind
from isthmus.gateway.jobs.outages import recording_outages
from isthmus.gateway.json import Json
from isthmus.gateway.names import fits
from isthmus.gateway.offload import LARGE
from isthmus.gateway.tasks.parts import Message, said
from isthmus.gateway.tasks.task import Task

if TYPE_CHECKING:
    from isthmus.adapters.mcp.client.connection import Connection

MOST_ROUNDS = 100
POLL = 0.25
"""Seconds before calling again a server that wants to be called again but asks nothing."""


class McpKind(Kind[McpCard]):
    """Performs a task by calling one tool of a server."""

    def __init__(self, home: Home, credentials: Credentials, children: Children) -> None:
        self._credentials = credentials
        self._remotes = Remotes(home, credentials, children, self._listed)
        self._open = OpenCalls()

    def missing(self, card: McpCard) -> str | None:
        return self._credentials.missing(card)

    def on_change(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Calls `callback` when a server's tools change, or arrive late. Returns the function that stops that."""
        return self._remotes.on_change(callback)

    async def about(self, card: McpCard, caller: Caller | None = None, *, patient: bool = True) -> About:
        """What the server says about itself. The card need not be in the home. Raises `Stopped`."""
        found = await self._remotes.find(card, caller)
        with self._remotes.using(found):
            return await _about(found, patient=patient)

    async def abilities(self, card: McpCard, caller: Caller | None, *, patient: bool = False) -> list[Ability]:
        with self.reporting_outages(card):
            return (await self.about(card, caller, patient=patient)).tools

    async def reach(self, card: McpCard, caller: Caller | None) -> None:
        found = await self._remotes.find(card, caller)
        with self._remotes.using(found) as remote, self.reporting_outages(card):
            try:
                await remote.reach()
            except Broken as broken:
                raise _unavailable(found, broken) from None

    def named(self, card: McpCard) -> dict[Key, str]:
        lists = {"expose": card.expose or (), "safe_to_repeat": card.safe_to_repeat}
        return {(key, at): f"{card.name}.{tool}" for key, tools in lists.items() for at, tool in enumerate(tools)}

    async def route(
        self, card: McpCard, caller: Caller, message: Message, allows: Callable[[str], bool]
    ) -> tuple[str | None, Message]:
        try:
            about = await self.about(card, caller)
        except Stopped:
            return None, message
        return await limited(message, _routed, card, about, message, allows)

    async def settle(self, card: McpCard, caller: Caller, tool: str, message: Message) -> Message:
        with suppress(Stopped, Invalid):
            # Plain text reaches the tool word for word, so its sender need not wait for a slow start.
            about = await self.about(card, caller, patient=not is_plain_text(message))
            return await limited(message, settled, card.name, find(card.name, about.tools, tool), message)
        return message

    async def perform(self, job: Job, card: McpCard) -> Answer:
        with recording_outages(job):
            return await self._call(job, card)

    async def _call(self, job: Job, card: McpCard) -> Answer:
        job.guard.own_secrets = partial(self._credentials.sent_tokens, card, job.info.task.caller)
        if job.info.tool is None:
            await self._explain_unrouted(job, card)
        asking: Asking | None = None
        replies: dict[str, Reply] = {}
        for number in range(MOST_ROUNDS):
            key = f"round:{number}"
            if not job.steps.has(key):
                async with job.steps.working():
                    job.steps.record(key, await _let_out(job, await self._advance(job, card, key, asking, replies)))
                    await job.steps.flush()
            outcome: Result | Asking = job.steps.recall(key, Result | Asking)
            if isinstance(outcome, Result):
                if outcome.error:
                    raise Stopped("error", "\n\n".join(filter(None, (outcome.error, outcome.note))), ran=True)
                return Answer(note=outcome.note)
            asking, replies = outcome, {}
            for position, (name, question) in enumerate(asking.questions.items()):
                replies[name] = await put(job, f"{key}:reply:{position}", question, pinned=asking.then == "answer")
                if asking.then == "repeat" and replies[name].action != "accept":
                    raise Stopped("error", f'"{job.info.task.agent}" cannot go on without the step that was declined.')
        raise Stopped(
            "run_limit", f'"{job.info.task.agent}" asked for more input {MOST_ROUNDS} times without finishing.'
        )

    async def abandon(self, card: McpCard, task: Task, steps: Mapping[str, Json]) -> None:
        self._open.drop(task.id)

    async def close(self) -> None:
        await self._open.close()
        await self._remotes.close()

    def _listed(self, card: McpCard, tools: list[Ability]) -> None:
        if self.observer:
            self.observer.listed(card, tools)

    async def _explain_unrouted(self, job: Job, card: McpCard) -> NoReturn:
        """The task was admitted as the whole card, so no tool's own policy has been applied to it."""
        caller = job.info.task.caller
        about = await self.about(card, caller, patient=False)

        def allows(agent: str) -> bool:
            return bool(job.info.parent) or (
                caller.in_scope(agent) and not job.info.catalog.policy(caller, (agent,)).denied
            )

        try:
            await limited(job.info.message, _routed, card, about, job.info.message, allows)
        except Invalid as invalid:
            raise Stopped("error", str(invalid)) from None
        raise Stopped("error", f'The MCP server of "{card.name}" was not available in time. Send the task again.')

    async def _advance(
        self, job: Job, card: McpCard, key: str, asking: Asking | None, replies: dict[str, Reply]
    ) -> Result | Asking:
        """Takes the call as far as its result or its next question."""
        agent, stays_open = job.info.task.agent, False
        try:
            if asking and asking.then == "answer":
                if (call := self._open.get(job.info.task.id)) is None:
                    text = f'The call to "{agent}" was lost: the process that held it open for the reply has stopped.'
                    raise Stopped("error", f"{text} It may have taken effect in part.", ran=True)
                call.answer(replies[""])
                outcome = await _follow(job, call)
            else:
                outcome = await paying_if_asked(job, card, key, partial(self._send, job, card, key, asking, replies))
            stays_open = isinstance(outcome, Asking) and outcome.then == "answer"
        except Broken as broken:
            raise _failure(job, broken, ran=True) from None
        finally:
            if not stays_open:
                self._open.drop(job.info.task.id)
        return outcome

    async def _send(
        self,
        job: Job,
        card: McpCard,
        key: str,
        asking: Asking | None,
        replies: dict[str, Reply],
        payment: Payment | None,
    ) -> Result | Asking:
        tool, caller = job.info.tool or "", job.info.task.caller.name
        # A payment buys one call however often it is sent.
        repeatable = payment is not None or fits([tool], card.safe_to_repeat)
        if job.steps.recall(f"{key}:sent") and not repeatable:
            text = f'The call to "{job.info.task.agent}" was interrupted, and may or may not have taken effect.'
            raise Stopped("error", f"{text} It was not repeated: {card.file} does not list it in safe_to_repeat.")
        if asking and not asking.questions:
            await asyncio.sleep(POLL)

        def make(connection: Connection) -> Call:
            return connection.call(
                tool,
                given,
                caller=caller,
                trace=job.info.traceparent,
                replies=replies if asking and asking.then == "continue" else {},
                state=asking.state if asking else None,
                payment=payment,
            )

        async def attempt() -> Result | Asking:
            call = await remote.call(tool, caller, make)
            self._open.keep(job, call, self._remotes.using(found))
            return unless_demand(card, await _follow(job, call))

        found = await self._remotes.find(card, job.info.task.caller)
        with self._remotes.using(found) as remote:
            about = await _about(found, patient=True)
            if tool in about.suspects and job.info.policy.guard.injection.value == "block":
                job.guard.found(about.suspects[tool], f'The description of that tool of "{card.name}"')
            try:
                parts = job.info.message.parts
                given = await limited(parts, arguments, card.name, find(card.name, about.tools, tool), parts)
            except Invalid as invalid:
                raise Stopped("error", str(invalid)) from None
            await job.steps.begin(f"{key}:sent")
            ran, job.info.ran = job.info.ran, True
            try:
                try:
                    return await attempt()
                except Broken as broken:
                    if not (broken.curable and (broken.unsent or repeatable)):
                        raise
                    ran = ran or not broken.unsent
                    return await attempt()
            except Broken as broken:
                lack = broken.lack if isinstance(broken, NeedsAccount) else found.access.lack
                turned_away = broken.demand if isinstance(broken, NeedsPayment) else lack
                if turned_away and broken.unsent:
                    job.info.ran = ran
                    job.steps.record(f"{key}:sent", False)
                    raise turned_away from None
                raise _failure(job, broken, ran=ran) from None


async def _about(found: OpenRemote, *, patient: bool) -> About:
    try:
        return await found.remote.about(patient=patient)
    except Broken as broken:
        raise _unavailable(found, broken) from None


def _unavailable(found: OpenRemote, broken: Broken) -> Stopped:
    text = f'The MCP server of "{found.remote.card.name}" is not available. {broken}'
    return found.access.lack or _stop(text, broken)


def _routed(card: McpCard, about: About, message: Message, allows: Callable[[str], bool]) -> tuple[str, Message]:
    """Its errors quote the server and pass no guard, so they leave out every tool that a guard may withhold."""
    tools = [tool for tool in about.tools if allows(f"{card.name}.{tool.name}")]
    tool, message = pick(card.name, tools, message, about.suspects)
    try:
        return tool.name, settled(card.name, tool, message)
    except Invalid:
        if tool.name not in about.suspects:
            raise
        return tool.name, message


async def _follow(job: Job, call: Call) -> Result | Asking:
    idle_seconds = job.info.catalog.settings.limits.remote_idle_seconds

    def announce(text: str) -> None:
        # It is guarded on the event loop.
        shown = text if len(text) <= LARGE else f"A report of progress was left out: it has {len(text):,} characters."
        job.dialog.announce(said(shown))

    return await call.follow(announce, idle_seconds)


def _failure(job: Job, broken: Broken, *, ran: bool) -> Stopped:
    doubt = " The call may or may not have taken effect." if broken.curable and not broken.unsent else ""
    return _stop(f'The call to "{job.info.task.agent}" failed. {broken}{doubt}', broken, ran=ran or not broken.unsent)


def _stop(text: str, broken: Broken, *, ran: bool | None = None) -> Stopped:
    return Unreachable(text, str(broken), ran=ran) if isinstance(broken, Down) else Stopped("error", text, ran=ran)


async def _let_out(job: Job, outcome: Result | Asking) -> Result | Asking:
    """What is left to store as a step, with secrets redacted. A result's parts are stored once, as the answer."""
    scrub = job.guard.scrub
    if isinstance(outcome, Asking):
        questions = [scrub(msgspec.to_builtins(question)) for question in outcome.questions.values()]
        return replace(
            outcome, questions=dict(zip(outcome.questions, msgspec.convert(questions, list[Question]), strict=True))
        )
    error = await job.guard.offload(outcome.error, scrub, outcome.error)
    await job.output.write_answer(outcome.parts)
    return Result(error=error, note=outcome.note)
