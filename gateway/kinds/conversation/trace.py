"""A conversation in figures: its turns, who ended it and why, and what each card used."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from isthmus.gateway.jobs.job import Job
from isthmus.gateway.json import Json
from isthmus.gateway.kinds.conversation.entries import RULING, SPENT, Ending, Ruling, Spent, Turn, stored
from isthmus.gateway.kinds.conversation.turns import TurnTaker
from isthmus.gateway.tasks.events import Usage


def trace(job: Job, turn_taker: TurnTaker, ending: Ending, *, withheld: bool) -> dict[str, Json]:
    """`withheld` leaves out the reasons for rulings, which are members' own words."""
    turns = [entry for entry in turn_taker.entries if isinstance(entry, Turn)]
    rulings = [replace(each, reason="") if withheld else each for each in stored(job.steps.stored, RULING, Ruling)]
    return {
        "flow": turn_taker.card.flow,
        "stop_reason": ending.reason,
        "ended_by": ending.by,
        "detail": ending.detail,
        **job.info.task.usage.shown(),
        "seconds": round(job.info.seconds_worked, 3),
        "turns": [_row(turn, job.steps.recall(f"{SPENT}turn:{turn.number}", Spent)) for turn in turns],
        "members": _accounts(stored(job.steps.stored, SPENT, Spent)),
        "gates": msgspec.to_builtins(rulings),
        "warnings": turn_taker.warnings,
    }


def _row(turn: Turn, spent: Spent) -> dict[str, Json]:
    return {
        "turn": turn.number,
        "speaker": turn.speaker,
        **({"to": list(turn.to or ())} if turn.whispered else {}),
        **({"failed": turn.failure} if turn.failure else {}),
        **_figures([spent]),
    }


def _accounts(spent: Iterable[Spent]) -> dict[str, Json]:
    by_agent: dict[str, list[Spent]] = {}
    for each in spent:
        by_agent.setdefault(each.agent, []).append(each)
    return {
        agent: {
            "turns": sum(each.role in ("member", "aggregator") for each in calls),
            "calls": len(calls),
            **_figures(calls),
        }
        for agent, calls in by_agent.items()
    }


def _figures(calls: Sequence[Spent]) -> dict[str, Json]:
    usage = sum((each.usage for each in calls), Usage())
    return {**usage.shown(), "seconds": sum(each.milliseconds for each in calls) / 1000}
