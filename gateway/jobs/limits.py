"""A run's limits: what is left of each, and what happens when one is reached."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NoReturn

import msgspec

from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.frame import Frame
from isthmus.gateway.json import Json
from isthmus.gateway.money import dollars
from isthmus.gateway.tasks.events import Approval, Decision, Usage
from isthmus.gateway.tasks.parts import new_id

Measure = Literal["cost", "tokens", "turns", "seconds"]

CALLERS_OWN = "the caller's max_cost_usd"


def _key(measure: Measure, number: int) -> str:
    return f"~grant:{measure}:{number}"


def granted(steps: Mapping[str, Json], measure: Measure) -> list[Decision]:
    """What approvers have said so far, when asked to raise one of a task's limits."""
    decisions: list[Decision] = []
    while (key := _key(measure, len(decisions))) in steps:
        decisions.append(msgspec.convert(steps[key], Decision))
    return decisions


@dataclass(frozen=True)
class Limit:
    """One limit on `frame` and everything under it. Seconds are counted in thousandths."""

    frame: Frame
    measure: Measure
    base: int
    source: str
    negotiable: bool

    @property
    def decisions(self) -> list[Decision]:
        return granted(self.frame.steps, self.measure)

    @property
    def refused(self) -> bool:
        return not all(decision.approved for decision in self.decisions)

    @property
    def total(self) -> int:
        return self.base + (sum(decision.grant for decision in self.decisions) if self.negotiable else 0)

    @property
    def left(self) -> int:
        used = self.frame.seconds_worked * 1000 if self.measure == "seconds" else self.of(self.frame.task.usage)
        return max(self.total - int(used), 0)

    def of(self, usage: Usage) -> int:
        amount: int = getattr(usage, self.measure)
        return amount

    def show(self, amount: int) -> str:
        if self.measure == "cost":
            return dollars(amount)
        if self.measure == "seconds":
            return f"{amount / 1000:g} s"
        return f"{amount:,} {self.measure.removesuffix('s') if amount == 1 else self.measure}"

    @property
    def whose(self) -> str:
        return "this run's" if self.frame.parent is None else f"{self.frame.task.agent}'s"

    @property
    def state(self) -> str:
        """`$0.04 of this run's $0.50 is left (policies/default.yaml:3)`"""
        if self.left == 0:
            return f"{self.whose} limit of {self.show(self.total)} is used up ({self.source})"
        if self.left == self.total:
            return f"{self.whose} limit is {self.show(self.total)} ({self.source})"
        return f"{self.show(self.left)} of {self.whose} {self.show(self.total)} is left ({self.source})"

    def request(self, why: str, need: int = 0) -> tuple[str, Approval] | None:
        """The step and approval that would raise the limit, unless that cannot be asked or has been refused."""
        if not self.negotiable or self.refused:
            return None
        by, grant = self.frame.policy.approvers, max(self.base, need - self.left)
        reason = f"Paused {why} Approving grants {self.show(grant)} more."
        approval = Approval(new_id(), "limit", self.frame.task.agent, reason, by=by, grant=grant, limit=self.measure)
        return _key(self.measure, len(self.decisions)), approval

    def stop(self, why: str) -> Stopped:
        refusals = [f" When asked for more, {each.refusal}" for each in self.decisions if not each.approved]
        return Stopped("cost_cap" if self.measure == "cost" else "run_limit", f"Stopped {why}{''.join(refusals)}")

    async def reached(self, why: str, need: int = 0) -> NoReturn:
        """Pauses the run for at least `need`, or stops the task. `why` continues "Stopped ..." as a sentence."""
        if request := self.request(why, need):
            await self.frame.run.pause(self.frame.task, self.frame.awaiting(*request))
        raise self.stop(why)


def own_limit(frame: Frame, measure: Measure) -> Limit | None:
    run = frame.policy.run
    if (rule := getattr(run, measure)) is None:
        return None
    base = round(rule.value * 1000) if measure == "seconds" else rule.value
    return Limit(frame, measure, base, str(rule.source), run.on_limit.value == "ask")


def limits(frame: Frame, measure: Measure) -> Iterator[Limit]:
    """Every limit of one measure that governs `frame`."""
    if measure == "cost" and (own := frame.chain[0].task.max_cost) is not None:
        yield Limit(frame.chain[0], measure, own, CALLERS_OWN, negotiable=False)
    for link in frame.chain:
        if limit := own_limit(link, measure):
            yield limit
