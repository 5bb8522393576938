"""The `conversation` kind: turns until something ends them, and then the result."""

from __future__ import annotations

import asyncio
from typing import cast

from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.kind import Answer, Kind
from isthmus.gateway.kinds.conversation import result
from isthmus.gateway.kinds.conversation.card import ConversationCard
from isthmus.gateway.kinds.conversation.entries import RULING, Ending, Ruling, stored
from isthmus.gateway.kinds.conversation.flows import FLOWS
from isthmus.gateway.kinds.conversation.stop_rules import Referee
from isthmus.gateway.kinds.conversation.trace import trace
from isthmus.gateway.kinds.conversation.turns import Floor
from isthmus.gateway.tasks.events import Approval
from isthmus.gateway.tasks.parts import Artifact, Data, Part, Text, new_id
from isthmus.gateway.tasks.states import Completion

_MARKDOWN = "text/markdown"


class ConversationKind(Kind[ConversationCard]):
    listens = True

    async def perform(self, job: Job, card: ConversationCard) -> Answer:
        floor = Floor(job, card)
        try:
            ending = await _converse(floor)
            parts = _answer(job, floor, ending)
            note = f"Signed off by {await _sign_off(job, floor, ending, parts)}." if card.sign_off else None
        except Stopped as stop:
            _salvage(job, floor, Ending(stop.reason, detail=str(stop)))
            raise
        except asyncio.CancelledError:
            if not job.suspending:
                _salvage(job, floor, Ending("run_limit", detail="It was cut off."))
            raise
        _release(job, floor, ending, parts)
        return Answer(stop_reason=cast(Completion, ending.reason), note=note)


async def _converse(floor: Floor) -> Ending:
    flow, referee = FLOWS[floor.card.flow](floor), Referee(floor)
    await floor.open(flow.opening)
    ending: Ending | None = None
    while True:
        # A message that comes during what would have been the last turn reopens the conversation, if it can.
        if await floor.listen(closing=ending is not None):
            referee.restart()
            if ending and not (floor.left and flow.reopen()):
                continue
        elif ending:
            return ending
        turn = await flow.advance()
        ending = await referee.after(turn)
        if flow.finished and (ending is None or ending.reason == "stalled"):
            ending = Ending("done", turn.speaker)
        elif ending is None and not floor.left:
            ending = Ending("max_turns")


def _answer(job: Job, floor: Floor, ending: Ending) -> tuple[Part, ...]:
    # A pipeline inside another conversation hands on its output as it is, to be the next one's input.
    inner = job.parent is not None and job.parent.card.kind == "conversation"
    bare = inner and floor.card.flow == "pipeline" and ending.reason == "done"
    lead = "" if bare else result.outcome(floor.card, floor.minutes, ending)
    return result.answer(floor.card, floor.minutes, lead)


async def _sign_off(job: Job, floor: Floor, ending: Ending, parts: tuple[Part, ...]) -> str:
    """Who approved it. They are shown the papers too, since those are released with the answer."""
    reason = f'The result of "{job.task.agent}" needs a sign-off.'
    papers = (Text(f"# The {name}\n\n{text}", _MARKDOWN) for name, text in _papers(job, floor, ending).items())
    held = job.out.checkpoint.outgoing((*parts, *papers))
    approval = Approval(new_id(), "sign_off", job.task.agent, reason, held, job.policy.approvers)
    decision = await job.approve("sign-off", approval)
    if not decision.approved:
        raise Stopped("denied", f"The result was not signed off: {decision.refusal}")
    return decision.by


def _salvage(job: Job, floor: Floor, ending: Ending) -> None:
    """Attaches the work so far. What needs a sign-off stays held, or a low cap would be a way round it."""
    if floor.card.sign_off and job.ran:
        _attach_trace(job, floor, ending, withheld=True)
    elif job.ran:
        _release(job, floor, ending, _answer(job, floor, ending))


def _papers(job: Job, floor: Floor, ending: Ending) -> dict[str, str]:
    lead = result.outcome(floor.card, floor.minutes, ending)
    texts = {
        "transcript": result.transcript(floor.minutes, list(stored(job.steps, RULING, Ruling)), lead),
        "scratchpad": result.scratchpad(floor.table.scratchpad.values()),
    }
    return {name: text for name, text in texts.items() if text}


def _release(job: Job, floor: Floor, ending: Ending, parts: tuple[Part, ...]) -> None:
    job.out.answer(parts)
    for name, text in _papers(job, floor, ending).items():
        job.out.emit(Artifact(name, (Text(text, _MARKDOWN),), name))
    _attach_trace(job, floor, ending)


def _attach_trace(job: Job, floor: Floor, ending: Ending, *, withheld: bool = False) -> None:
    job.out.emit(Artifact("trace", (Data(trace(job, floor, ending, withheld=withheld)),), "trace"))
