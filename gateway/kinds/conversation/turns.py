"""Has participants speak, and stores an entry for each turn. One that is stored is read back, not made again."""

from __future__ import annotations

import asyncio
import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from isthmus.gateway.agents.card import Card
from isthmus.gateway.background import cancel_and_wait
from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.job import CallOptions, Job
from isthmus.gateway.json import Json
from isthmus.gateway.kinds.conversation import prompts
from isthmus.gateway.kinds.conversation.calls import Response, call, context_of, field_of, screened, snapshot_of
from isthmus.gateway.kinds.conversation.card import ConversationCard
from isthmus.gateway.kinds.conversation.checkpoints import SEED, restore
from isthmus.gateway.kinds.conversation.entries import (
    ENTRY,
    Heard,
    Post,
    Summary,
    Turn,
    Whisper,
    Write,
    signed,
)
from isthmus.gateway.kinds.conversation.gates import Gates
from isthmus.gateway.kinds.conversation.participants import Participant, Participants, note
from isthmus.gateway.kinds.conversation.tools import TurnTools, asked_for
from isthmus.gateway.kinds.conversation.verdicts import gives
from isthmus.gateway.money import usd
from isthmus.gateway.offload import offload
from isthmus.gateway.tasks.parts import File, Message, Part, Text, data_of, said
from isthmus.gateway.tasks.states import LIMITS

Audience = tuple[str, ...] | None


class TurnTaker:
    """Takes the turns that a flow asks for."""

    def __init__(self, job: Job, card: ConversationCard) -> None:
        self.card = card
        self._job = job
        self._snapshot = snapshot_of(job, card)
        classes = job.info.catalog.kinds
        self._kinds = {agent: classes.get(kind, Card) for agent, kind in self._snapshot.kinds.items()}
        self.participants = Participants(card, self._kinds)
        self.entries: list[Heard | Turn] = []
        """This task's messages and numbered turns."""
        self.warnings: list[str] = []
        self.taken = 0
        self._gates = Gates(job, card, self.participants)
        self._notes: dict[str, list[str]] = {}
        self._listened = 0
        self._withheld = any(isinstance(link.card, ConversationCard) and link.card.sign_off for link in job.info.chain)

    @property
    def left(self) -> int:
        return self.card.turn_limit - self.taken

    def tell(self, participant: Participant, text: str) -> None:
        """A note for its next turn."""
        self._notes.setdefault(participant.key, []).append(text)

    def warn(self, text: str) -> None:
        key = f"~warned:{len(self.warnings)}"
        self.warnings.append(text)
        if not self._job.steps.has(key):
            self._job.steps.record(key)
            self._job.dialog.announce(said(text))

    # The caller

    async def open(self, to: Audience) -> None:
        job = self._job
        await restore(job, self.participants)
        await self._heard("opening", job.info.message, to, opening=True)

    async def listen(self, *, closing: bool) -> bool:
        """Lets in what the caller has sent since the last turn, and says whether there was any."""
        self._listened += 1
        messages = await self._job.dialog.hear(f"~hear:{self._listened}", closing=closing)
        for position, message in enumerate(messages):
            await self._heard(f"heard:{self._listened}.{position}", message, None)
        return bool(messages)

    async def _heard(self, key: str, message: Message, to: Audience, *, opening: bool = False) -> None:
        job = self._job
        if not job.steps.has(ENTRY + key):
            # A model is shown a file again in every turn, so one that came as a link is fetched once, here.
            fetch = any(participant.model for participant in self.participants.by_key.values())
            parts = [await job.fetch(part) if fetch and isinstance(part, File) else part for part in message.parts]
            job.steps.record(ENTRY + key, Heard(tuple(parts), to, opening, message.by))
        self._enter(job.steps.recall(ENTRY + key, Heard))

    def _enter(self, entry: Heard | Turn) -> None:
        self.entries.append(entry)
        self.participants.apply(entry)

    # Turns

    async def take(self, participant: Participant, to: Audience = None) -> Turn:
        """One turn, whose failure is the conversation's."""
        turn = await self._turn(participant, self.taken + 1, to)
        self.taken += 1
        self._enter(turn)
        if turn.failure:
            raise Stopped(turn.failure, f'Turn {turn.number} ("{turn.speaker}") did not finish. {turn.note}')
        return turn

    async def take_together(self, participants: Sequence[Participant], to: Audience) -> list[Turn]:
        """Turns side by side. They are entered in the order of `participants`, whichever ends first."""
        calls = [
            asyncio.create_task(self._turn(participant, self.taken + at, to))
            for at, participant in enumerate(participants, 1)
        ]
        try:
            return await asyncio.gather(*calls)
        finally:
            for each in calls:
                if each.done() and not each.cancelled() and not each.exception():
                    self._enter(each.result())
            self.taken += len(participants)
            await cancel_and_wait(*calls)

    async def consult(self, participant: Participant) -> Turn:
        """Asks a manager or a judge. Only a limit makes its failure the conversation's."""
        key = f"{participant.key}:{self.taken}"
        await self._summarise(participant, key)
        if not self._job.steps.has(ENTRY + key):
            options = CallOptions(output_schema=prompts.answer_shape(self.card, participant), bare=True, abridged=True)
            response = await self._call(key, participant, [], options, self.taken)
            self._job.steps.record(ENTRY + key, _turn_of(participant, response))
        turn: Turn = self._job.steps.recall(ENTRY + key, Turn)
        if turn.failure in LIMITS:
            raise Stopped(turn.failure, f'The {participant.role} "{participant.agent}" could not be asked. {turn.note}')
        self.participants.apply(turn)
        return turn

    async def _turn(self, participant: Participant, number: int, to: Audience) -> Turn:
        job, key = self._job, f"turn:{number}"
        notes = self._notes.pop(participant.key, [])
        await self._summarise(participant, key)
        if not job.steps.has(ENTRY + key):
            tools = TurnTools(job, self.card, self.participants, participant, number)
            options = CallOptions(turn=True, tools=tools.offered if participant.model else ())
            response = await self._call(key, participant, [*notes, *self._countdown(number)], options, number)
            if shared := _shared(tools):
                response = await screened(job, f"{key}:shared", response, shared)
            turn = replace(_turn_of(participant, response), number=number, to=to)
            if not turn.failure:
                turn = await offload(turn.parts, self._completed, turn, participant, response, tools)
            # Nothing is awaited between these two, so a stored turn is always one that was shown.
            await self._announce(turn, response)
            job.steps.record(ENTRY + key, turn)
        stored_turn: Turn = job.steps.recall(ENTRY + key, Turn)
        return stored_turn

    def _completed(self, turn: Turn, participant: Participant, response: Response, tools: TurnTools) -> Turn:
        effects = tools.effects if participant.model else asked_for(self.card, data_of(turn.parts), turn.parts)
        whispers = [effect for effect in effects if isinstance(effect, Whisper)]
        return replace(
            turn,
            to=whispers[-1].to if whispers else turn.to,
            whispered=bool(whispers),
            posts=tuple(effect for effect in effects if isinstance(effect, Post)),
            writes=tuple(effect for effect in effects if isinstance(effect, Write)),
            verdicts=tuple(word for word in prompts.keywords(self.card, participant) if gives(response.binding, word)),
        )

    def _countdown(self, number: int) -> list[str]:
        if self.card.one_pass:
            return []
        allowed = (limit.left - 1 for limit in self._job.meter.limits("turns") if not limit.negotiable)
        left = max(min([self.card.turn_limit - number, *allowed]), 0)
        return [prompts.ending_soon(left)] if left < len(self.card.members) else []

    async def _call(
        self, key: str, participant: Participant, notes: list[str], options: CallOptions, number: int
    ) -> Response:
        parts: list[Part] = [
            *(participant.pending or [note(prompts.GO_ON)]),
            *(map(note, notes) if participant.model else ()),
        ]
        duties = prompts.duties(self.card, participant)
        options = dataclasses.replace(
            options,
            context_id=context_of(self._job.steps.recall(SEED), participant),
            history=participant.history if participant.kind.takes_history else None,
            instructions=prompts.instructions(self.card, participant, self._snapshot.descriptions),
            gate=self._gates.during(number),
        )
        return await call(self._job, key, participant, parts, options, duties)

    async def _announce(self, turn: Turn, response: Response) -> None:
        if turn.failure:
            if self.card.flow == "panel":
                self._job.dialog.announce(said(f'"{turn.speaker}" failed ({turn.failure}).'))
            return
        usage = response.child.task.usage
        cost = usage.cost_shown() if usage.caveats else {"cost_usd": usd(usage.cost)}
        metadata: dict[str, Json] = {"speaker": turn.speaker, "turn": turn.number, **cost}
        if turn.whispered:
            metadata["to"] = list(turn.to or ())
        parts = (Text("(Held until the result is signed off.)"),) if self._withheld else turn.parts
        await self._job.dialog.report(Message("agent", parts or (Text(""),), metadata=metadata))

    async def _summarise(self, participant: Participant, before: str) -> None:
        most = self.card.summarize_after_tokens
        if not participant.outgrown(min(most, self._snapshot.rooms.get(participant.agent, most))):
            return
        job, key, agent = self._job, f"summary:{before}", self.card.summarizer or participant.agent
        if not job.steps.has(ENTRY + key):
            task = prompts.SUMMARISE.format(agent=participant.agent)
            gate = self._gates.during(self.taken)
            options = CallOptions(instructions=task, output_schema=prompts.SUMMARY, bare=True, abridged=True, gate=gate)
            response = await call(
                job, key, Participant(agent, "summarizer", self._kinds[agent]), participant.old, options, task
            )
            if response.failure in LIMITS:
                raise Stopped(response.failure, f"Old turns could not be summarised. {response.note}")
            text = None if response.failure else field_of(response.parts, "summary") or response.binding
            parts = signed([Text(text)], agent) if text and isinstance(text, str) else ()
            job.steps.record(ENTRY + key, Summary(participant.key, parts))
        summary: Summary = job.steps.recall(ENTRY + key, Summary)
        if not summary.parts:
            self.warn(f'"{agent}" wrote no summary, so "{participant.agent}" goes on with its old turns whole.')
        self.participants.apply(summary)


def _turn_of(participant: Participant, response: Response) -> Turn:
    # The notes are read from the child, which may have been sent them before a pause.
    notes = response.child.history[0].parts[len(participant.pending) :] if participant.model else ()
    return Turn(
        participant.key,
        participant.agent,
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
