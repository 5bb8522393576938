"""Gives seats the floor, and keeps the minutes. A minute that is already stored is read back, not made again."""

from __future__ import annotations

import asyncio
import dataclasses
import uuid
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from isthmus.gateway.background import cancel_and_wait
from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.files import fetched
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.limits import limits
from isthmus.gateway.jobs.options import Brief
from isthmus.gateway.json import Json
from isthmus.gateway.kinds.conversation import prompts
from isthmus.gateway.kinds.conversation.calls import Response, call, cast_of, context_of, field_of, screened
from isthmus.gateway.kinds.conversation.card import ConversationCard
from isthmus.gateway.kinds.conversation.entries import (
    MINUTE,
    Heard,
    Minute,
    Post,
    Summary,
    Turn,
    Whisper,
    Write,
    signed,
    stored,
)
from isthmus.gateway.kinds.conversation.gates import Gates
from isthmus.gateway.kinds.conversation.participants import Seat, Table, note
from isthmus.gateway.kinds.conversation.tools import TurnTools, asked_for
from isthmus.gateway.kinds.conversation.verdicts import gives
from isthmus.gateway.money import usd
from isthmus.gateway.tasks.parts import File, Message, Part, Text, data_of, said
from isthmus.gateway.tasks.states import LIMITS

Audience = tuple[str, ...] | None

_SEED = "~seed"
"""What the members' contexts are derived from. It is random, so that no caller can name one and read or plant turns."""


class Floor:
    def __init__(self, job: Job, card: ConversationCard) -> None:
        self.card = card
        self._job = job
        self._cast = cast_of(job, card)
        self.table = Table(card, self._cast.kinds)
        self.minutes: list[Heard | Turn] = []
        """This task's messages and numbered turns."""
        self.warnings: list[str] = []
        self.taken = 0
        self._gates = Gates(job, card, self.table)
        self._notes: dict[str, list[str]] = {}
        self._listened = 0
        self._withheld = any(isinstance(link.card, ConversationCard) and link.card.sign_off for link in job.chain)

    @property
    def left(self) -> int:
        return self.card.turn_limit - self.taken

    def tell(self, seat: Seat, text: str) -> None:
        """A note for its next turn."""
        self._notes.setdefault(seat.key, []).append(text)

    def warn(self, text: str) -> None:
        key = f"~warned:{len(self.warnings)}"
        self.warnings.append(text)
        if not self._job.has(key):
            self._job.record(key)
            self._job.announce(said(text))

    # The caller

    async def open(self, to: Audience) -> None:
        job, seed = self._job, str(uuid.uuid4())
        for view in await job.earlier():
            steps = await job.run.read(partial(job.services.store.steps, view.task.id))
            seed = steps.get(_SEED, seed)
            for minute in stored(steps, MINUTE, Minute):
                self.table.apply(minute)
        if not job.has(_SEED):
            job.record(_SEED, seed)
        await self._heard("opening", job.message, to, opening=True)

    async def listen(self, *, closing: bool) -> bool:
        """Lets in what the caller has sent since the last turn, and says whether there was any."""
        self._listened += 1
        messages = await self._job.hear(f"~hear:{self._listened}", closing=closing)
        for position, message in enumerate(messages):
            await self._heard(f"heard:{self._listened}.{position}", message, None)
        return bool(messages)

    async def _heard(self, key: str, message: Message, to: Audience, *, opening: bool = False) -> None:
        job = self._job
        if not job.has(MINUTE + key):
            # A model is shown a file again in every turn, so one that came as a link is fetched once, here.
            fetch = any(seat.model for seat in self.table.seats.values())
            parts = [await fetched(job, part) if fetch and isinstance(part, File) else part for part in message.parts]
            job.record(MINUTE + key, Heard(tuple(parts), to, opening))
        self._enter(job.recall(MINUTE + key, Heard))

    def _enter(self, minute: Heard | Turn) -> None:
        self.minutes.append(minute)
        self.table.apply(minute)

    # Turns

    async def take(self, seat: Seat, to: Audience = None) -> Turn:
        """One turn, whose failure is the conversation's."""
        turn = await self._turn(seat, self.taken + 1, to)
        self.taken += 1
        self._enter(turn)
        if turn.failure:
            raise Stopped(turn.failure, f'Turn {turn.number} ("{turn.speaker}") did not finish. {turn.note}')
        return turn

    async def take_together(self, seats: Sequence[Seat], to: Audience) -> list[Turn]:
        """Turns side by side. They are entered in the order of `seats`, whichever ends first."""
        calls = [asyncio.create_task(self._turn(seat, self.taken + at, to)) for at, seat in enumerate(seats, 1)]
        try:
            return await asyncio.gather(*calls)
        finally:
            for each in calls:
                if each.done() and not each.cancelled() and not each.exception():
                    self._enter(each.result())
            self.taken += len(seats)
            await cancel_and_wait(*calls)

    async def consult(self, seat: Seat) -> Turn:
        """Asks a manager or a judge. Only a limit makes its failure the conversation's."""
        key = f"{seat.key}:{self.taken}"
        await self._summarise(seat, key)
        if not self._job.has(MINUTE + key):
            brief = Brief(output_schema=prompts.answer_shape(self.card, seat), bare=True)
            response = await self._call(key, seat, [], brief, self.taken)
            self._job.record(MINUTE + key, _turn_of(seat, response))
        turn: Turn = self._job.recall(MINUTE + key, Turn)
        if turn.failure in LIMITS:
            raise Stopped(turn.failure, f'The {seat.role} "{seat.agent}" could not be asked. {turn.note}')
        self.table.apply(turn)
        return turn

    async def _turn(self, seat: Seat, number: int, to: Audience) -> Turn:
        job, key = self._job, f"turn:{number}"
        notes = self._notes.pop(seat.key, [])
        await self._summarise(seat, key)
        if not job.has(MINUTE + key):
            tools = TurnTools(job, self.card, self.table, seat, number)
            brief = Brief(turn=True, tools=tools.offered if seat.model else ())
            response = await self._call(key, seat, [*notes, *self._countdown(number)], brief, number)
            if shared := _shared(tools):
                response = await screened(job, f"{key}:shared", response, shared)
            turn = replace(_turn_of(seat, response), number=number, to=to)
            if not turn.failure:
                turn = self._completed(turn, seat, response, tools)
            job.record(MINUTE + key, turn)
            self._announce(turn, response)
        stored_turn: Turn = job.recall(MINUTE + key, Turn)
        return stored_turn

    def _completed(self, turn: Turn, seat: Seat, response: Response, tools: TurnTools) -> Turn:
        effects = tools.effects if seat.model else asked_for(self.card, data_of(turn.parts), turn.parts)
        whispers = [effect for effect in effects if isinstance(effect, Whisper)]
        return replace(
            turn,
            to=whispers[-1].to if whispers else turn.to,
            whispered=bool(whispers),
            posts=tuple(effect for effect in effects if isinstance(effect, Post)),
            writes=tuple(effect for effect in effects if isinstance(effect, Write)),
            verdicts=tuple(word for word in prompts.keywords(self.card, seat) if gives(response.binding, word)),
        )

    def _countdown(self, number: int) -> list[str]:
        if self.card.one_pass:
            return []
        allowed = (limit.left - 1 for limit in limits(self._job, "turns") if not limit.negotiable)
        left = max(min([self.card.turn_limit - number, *allowed]), 0)
        return [prompts.ending_soon(left)] if left < len(self.card.members) else []

    async def _call(self, key: str, seat: Seat, notes: list[str], brief: Brief, number: int) -> Response:
        parts: list[Part] = [*(seat.pending or [note(prompts.GO_ON)]), *(map(note, notes) if seat.model else ())]
        duties = prompts.duties(self.card, seat)
        brief = dataclasses.replace(
            brief,
            context_id=context_of(self._job.recall(_SEED), seat),
            history=seat.history if seat.kind in ("claude", "python") else None,
            instructions=prompts.instructions(self.card, seat, self._cast.descriptions),
            gate=self._gates.during(number),
        )
        return await call(self._job, key, seat, parts, brief, duties)

    def _announce(self, turn: Turn, response: Response) -> None:
        if turn.failure:
            if self.card.flow == "panel":
                self._job.announce(said(f'"{turn.speaker}" failed ({turn.failure}).'))
            return
        cost = usd(response.child.task.usage.cost)
        metadata: dict[str, Json] = {"speaker": turn.speaker, "turn": turn.number, "cost_usd": cost}
        if turn.whispered:
            metadata["to"] = list(turn.to or ())
        parts = (Text("(Held until the result is signed off.)"),) if self._withheld else turn.parts
        self._job.announce(Message("agent", parts or (Text(""),), metadata=metadata))

    async def _summarise(self, seat: Seat, before: str) -> None:
        if not seat.outgrown(self.card.summarize_after_tokens):
            return
        job, key, agent = self._job, f"summary:{before}", self.card.summarizer or seat.agent
        if not job.has(MINUTE + key):
            task = prompts.SUMMARISE.format(agent=seat.agent)
            gate = self._gates.during(self.taken)
            brief = Brief(instructions=task, output_schema=prompts.SUMMARY, bare=True, gate=gate)
            response = await call(job, key, Seat(agent, "summarizer", self._cast.kinds[agent]), seat.old, brief, task)
            if response.failure in LIMITS:
                raise Stopped(response.failure, f"Old turns could not be summarised. {response.note}")
            text = None if response.failure else field_of(response.parts, "summary") or response.binding
            parts = signed([Text(text)], agent) if text and isinstance(text, str) else ()
            job.record(MINUTE + key, Summary(seat.key, parts))
        summary: Summary = job.recall(MINUTE + key, Summary)
        if not summary.parts:
            self.warn(f'"{agent}" wrote no summary, so "{seat.agent}" goes on with its old turns whole.')
        self.table.apply(summary)


def _turn_of(seat: Seat, response: Response) -> Turn:
    # The notes are read from the child, which may have been sent them before a pause.
    notes = response.child.history[0].parts[len(seat.pending) :] if seat.model else ()
    return Turn(
        seat.key,
        seat.agent,
        notes=notes,
        asked=response.asked,
        parts=response.parts,
        failure=response.failure,
        note=response.note,
    )


def _shared(tools: TurnTools) -> list[Part]:
    """What a turn's tools will show to others."""
    parts = [part for effect in tools.effects if isinstance(effect, Post) for part in effect.parts]
    return [*parts, *(Text(f"{each.title}\n{each.text}") for each in tools.effects if isinstance(each, Write))]
