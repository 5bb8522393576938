"""The `conversation` kind: turns until something ends them, and then the result."""

from __future__ import annotations

import asyncio
from typing import cast

from isthmus.gateway.config.problems import Key
from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.kind import Answer, Kind
from isthmus.gateway.kinds.conversation import result
from isthmus.gateway.kinds.conversation.card import ConversationCard
from isthmus.gateway.kinds.conversation.entries import RULING, Ending, Ruling, stored
from isthmus.gateway.kinds.conversation.flows import FLOWS
from isthmus.gateway.kinds.conversation.stop_rules import StopRules
from isthmus.gateway.kinds.conversation.trace import trace
from isthmus.gateway.kinds.conversation.turns import TurnTaker
from isthmus.gateway.offload import offload
from isthmus.gateway.tasks.events import Approval
from isthmus.gateway.tasks.parts import Artifact, Data, Part, Text, new_id
from isthmus.gateway.tasks.states import Completion

_MARKDOWN = "text/markdown"


class ConversationKind(Kind[ConversationCard]):
    """Performs a task by having other cards take turns."""

    def named(self, card: ConversationCard) -> dict[Key, str]:
        return card.calls() | {("gates", at, "tool"): gate.tool for at, gate in enumerate(card.gates)}

    async def perform(self, job: Job, card: ConversationCard) -> Answer:
        turn_taker = TurnTaker(job, card)
        try:
            ending = await _converse(turn_taker)
            parts = await _answer(job, turn_taker, ending)
            note = f"Signed off by {await _sign_off(job, turn_taker, ending, parts)}." if card.sign_off else None
        except Stopped as stop:
            await _attach_partial_result(job, turn_taker, Ending(stop.reason, detail=str(stop)))
            raise
        except asyncio.CancelledError:
            if not job.info.suspending:
                await _attach_partial_result(job, turn_taker, Ending("run_limit", detail="It was cut off."))
            raise
        await _release(job, turn_taker, ending, parts)
        return Answer(stop_reason=cast(Completion, ending.reason), note=note)


async def _converse(turn_taker: TurnTaker) -> Ending:
    flow, rules = FLOWS[turn_taker.card.flow](turn_taker), StopRules(turn_taker)
    await turn_taker.open(flow.opening)
    ending: Ending | None = None
    while True:
        # A message that comes during what would have been the last turn reopens the conversation, if it can.
        if await turn_taker.listen(closing=ending is not None):
            rules.restart()
            if ending and not (turn_taker.left and flow.reopen()):
                continue
        elif ending:
            return ending
        turn = await flow.advance()
        ending = await rules.after(turn)
        if flow.finished and (ending is None or ending.reason == "stalled"):
            ending = Ending("done", turn.speaker)
        elif ending is None and not turn_taker.left:
            ending = Ending("max_turns")


async def _answer(job: Job, turn_taker: TurnTaker, ending: Ending) -> tuple[Part, ...]:
    # A pipeline inside another conversation hands on its output as it is, to be the next one's input.
    inner = job.info.parent is not None and isinstance(job.info.parent.card, ConversationCard)
    bare = inner and turn_taker.card.flow == "pipeline" and ending.reason == "done"
    lead = "" if bare else result.outcome(turn_taker.card, turn_taker.entries, ending)
    return await offload(turn_taker.entries, result.answer, turn_taker.card, turn_taker.entries, lead)


async def _sign_off(job: Job, turn_taker: TurnTaker, ending: Ending, parts: tuple[Part, ...]) -> str:
    """Who approved it. They are shown the documents too, since those are released with the answer."""
    reason = f'The result of "{job.info.task.agent}" needs a sign-off.'
    documents = await _documents(job, turn_taker, ending)
    shown = (*parts, *(Text(f"# The {name}\n\n{text}", _MARKDOWN) for name, text in documents.items()))
    held = await job.guard.offload(shown, job.guard.outgoing, shown)
    approval = Approval(new_id(), "sign_off", job.info.task.agent, reason, held, job.info.policy.approvers)
    decision = await job.dialog.approve("sign-off", approval)
    if not decision.approved:
        raise Stopped("denied", f"The result was not signed off: {decision.refusal}")
    return decision.by


async def _attach_partial_result(job: Job, turn_taker: TurnTaker, ending: Ending) -> None:
    """Attaches the work so far. What needs a sign-off stays held, or a low cap would be a way round it."""
    if turn_taker.card.sign_off and job.info.ran:
        _attach_trace(job, turn_taker, ending, withheld=True)
    elif job.info.ran:
        await _release(job, turn_taker, ending, await _answer(job, turn_taker, ending))


async def _documents(job: Job, turn_taker: TurnTaker, ending: Ending) -> dict[str, str]:
    lead = result.outcome(turn_taker.card, turn_taker.entries, ending)
    rulings = list(stored(job.steps.stored, RULING, Ruling))
    texts = {
        "transcript": await offload(turn_taker.entries, result.transcript, turn_taker.entries, rulings, lead),
        "scratchpad": result.scratchpad(turn_taker.participants.scratchpad.values()),
    }
    return {name: text for name, text in texts.items() if text}


async def _release(job: Job, turn_taker: TurnTaker, ending: Ending, parts: tuple[Part, ...]) -> None:
    await job.output.write_answer(parts)
    for name, text in (await _documents(job, turn_taker, ending)).items():
        await job.output.write(Artifact(name, (Text(text, _MARKDOWN),), name))
    _attach_trace(job, turn_taker, ending)


def _attach_trace(job: Job, turn_taker: TurnTaker, ending: Ending, *, withheld: bool = False) -> None:
    job.output.emit(Artifact("trace", (Data(trace(job, turn_taker, ending, withheld=withheld)),), "trace"))
