"""Holds a tool until a member has approved that one call."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.job import CallOptions, Job
from isthmus.gateway.kinds.conversation import prompts
from isthmus.gateway.kinds.conversation.calls import Response, call, field_of
from isthmus.gateway.kinds.conversation.card import ConversationCard
from isthmus.gateway.kinds.conversation.entries import RULING, Ruling, signed
from isthmus.gateway.kinds.conversation.participants import Participants
from isthmus.gateway.kinds.conversation.verdicts import APPROVED, gives
from isthmus.gateway.tasks.parts import Data, Message, Part, data_of, text_of
from isthmus.gateway.tasks.states import LIMITS

_LONGEST_REASON = 2000


class Gates:
    """Asks a gate's approver about each call to its tool."""

    def __init__(self, job: Job, card: ConversationCard, participants: Participants) -> None:
        self._job = job
        self._card = card
        self._participants = participants

    def during(self, turn: int) -> Callable[[Job], Awaitable[None]] | None:
        return partial(self._hold, turn) if self._card.gates else None

    def _approvers(self, held: Job) -> list[str]:
        names = (held.info.task.agent, held.info.card.name)
        return list(dict.fromkeys(gate.approver for gate in self._card.gates if gate.tool in names))

    async def _hold(self, turn: int, held: Job) -> None:
        for approver in self._approvers(held):
            # Keyed by the held task, whose message is stored: the ruling fits no other call, and survives a restart.
            key = f"{RULING}{held.info.task.id}:{approver}"
            if not self._job.steps.has(key):
                self._job.steps.record(key, made := await self._rule(turn, held, approver))
                held.info.audit("decided", approved=made.approved, by=approver, subject="gate", call=made.tool)
                await self._job.steps.flush()
            ruling: Ruling = self._job.steps.recall(key, Ruling)
            if not ruling.approved:
                raise Stopped("denied", f'"{approver}" did not approve this call to "{ruling.tool}". {ruling.reason}')

    async def _rule(self, turn: int, held: Job, approver: str) -> Ruling:
        through = held.info.path[len(self._job.info.path) :]
        ruling = partial(Ruling, turn, held.info.task.agent, through[0], approver, task_id=held.info.task.id)
        if approver in through:
            return ruling(False, "Nobody may approve their own call.")
        participant = self._participants.by_key[approver]
        options = CallOptions(
            history=[*participant.history, Message("user", tuple(participant.pending))]
            if participant.pending
            else participant.history,
            instructions=prompts.GATE,
            output_schema=prompts.RULING,
            bare=True,
            gate=self._shut,
        )
        key, shown = f"gate:{held.info.task.id}:{approver}", _shown(held, through[0])
        response = await call(self._job, key, replace(participant, role="approver"), shown, options, prompts.GATE)
        if response.failure in LIMITS:
            raise Stopped(response.failure, f'"{approver}" could not rule on this call. {response.note}')
        approved, reason = _read(response)
        return ruling(approved, reason[:_LONGEST_REASON])

    async def _shut(self, held: Job) -> None:
        if self._approvers(held):
            raise Stopped("denied", f'"{held.info.task.agent}" is gated, and cannot be called while ruling on a call.')


def _shown(held: Job, member: str) -> Sequence[Part]:
    """Every part of the call. The first data is the arguments, where a function finds it as `run.data`."""
    parts = list(held.info.message.parts)
    heading = {"tool": held.info.task.agent, "requested_by": member, "arguments": data_of(parts)}
    first = next((at for at, part in enumerate(parts) if isinstance(part, Data)), None)
    return signed([Data(heading), *(part for at, part in enumerate(parts) if at != first)], member)


def _read(response: Response) -> tuple[bool, str]:
    if response.failure:
        return False, f"It gave no ruling. {response.note}"
    approved, reason = field_of(response.parts, "approved"), field_of(response.parts, "reason")
    grounds = reason if isinstance(reason, str) else text_of(response.parts)
    if approved is None:
        return gives(response.binding, APPROVED), grounds
    return approved is True and response.settled, grounds
