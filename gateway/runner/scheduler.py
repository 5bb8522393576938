"""The runs in this process's hands: starting them, keeping their leases, and taking over those that nobody has."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from copy import copy

import msgspec

from isthmus.gateway.agents.cards import Card
from isthmus.gateway.audit.records import about, ending
from isthmus.gateway.background import Crew, regardless
from isthmus.gateway.clock import DAY, SECOND, now
from isthmus.gateway.errors import Unavailable
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.journal import insist
from isthmus.gateway.jobs.options import Brief
from isthmus.gateway.jobs.services import Services
from isthmus.gateway.runner.crash_loops import Probation, likeliest_first, suspect
from isthmus.gateway.runner.execution import Execution
from isthmus.gateway.runner.lease_grace import Respite
from isthmus.gateway.signals import set_within
from isthmus.gateway.storage.tasks import Seized
from isthmus.gateway.tasks.events import Decision, Received, Status, Step
from isthmus.gateway.tasks.leases import Custody, Lease, Standing
from isthmus.gateway.tasks.parts import Message, said
from isthmus.gateway.tasks.states import State, StopReason
from isthmus.gateway.tasks.task import Task, TaskView

log = logging.getLogger(__name__)

ROUND = 0.5
"""Seconds between looks for runs that are due."""
BREATH = 0.02
"""The least time between two reactions to other processes' writes."""
GRACE = 1.0
"""Seconds that a step in hand gets to finish at shutdown."""
TIDY = 60 * SECOND


def end_run(seized: Seized, state: State, reason: StopReason, text: str, **detail: object) -> bool:
    for task in (*seized.children.values(), seized.root):
        ending_state = state if task is seized.root else State.CANCELED
        status = Status(ending_state, said(text), task.usage, reason if task is seized.root else "canceled")
        seized.change.log(task, status)
        seized.change.records.append(ending(task, **detail))
    return True


class Keeper:
    def __init__(self, services: Services, *, works: bool, adopts: bool) -> None:
        """A process that `works` runs what is sent through it. One that `adopts` also runs what others have left."""
        self.works = works
        self.stopping = False
        self._adopts = adopts
        self._services = services
        self._running: dict[str, Execution] = {}
        self._drivers = Crew()
        self._probation = Probation()
        self._respite = Respite(services.store)
        self._news = asyncio.Event()
        services.store.on_change(self._news.set)

    @property
    def running(self) -> int:
        return len(self._running)

    def custody(self, attempts: int = 0) -> Custody:
        return Custody(owner=self._services.process, due_at=now() + self._lease, attempts=attempts)

    @property
    def _lease(self) -> int:
        return int(self._services.catalog.settings.lease_seconds * SECOND)

    def lacks(self, agent: str) -> str | None:
        """Why this process cannot take on a run of `agent`."""
        card = self._services.catalog.card(agent)
        return self._services.missing(card) if card else f'There is no card for "{agent}".'

    def start(self, view: TaskView, card: Card, foretold: str | None) -> None:
        execution = Execution(self._services, Lease(view.task.id, 1), {})
        root = Job(execution, view, card, {}, None, Brief())
        root.foretold = foretold
        self._drive(execution, root)

    def resume(self, seized: Seized, outcome: Message | Decision) -> None:
        """Gives a paused run what it waited for, and says who carries on: this process if it can, else any that can."""
        root, change = seized.root, seized.change
        waiting = root.status.waiting
        assert waiting is not None
        asker = seized.children.get(waiting.task_id, root)
        if asker is not root and isinstance(outcome, Message):
            change.log(asker, Received(outcome))
        change.log(asker, Step(waiting.key, msgspec.to_builtins(outcome)))
        lack = self.lacks(root.agent) if self.works else None
        note = said(f"Waiting for a process that can run it. {lack}") if lack else None
        change.log(root, Status(State.WORKING, note, root.usage))
        here = self.works and not (lack or self.stopping) and waiting.process in (None, self._services.process)
        change.custody = self.custody() if here else Custody(due_at=now(), offered_to=waiting.process)

    def hold(self, root_id: str, held: bool) -> None:
        if execution := self._running.get(root_id):
            execution.pace.hold(held)

    async def seize(self, root_id: str, decide: Callable[[Seized], bool]) -> Seized | None:
        """Changes a run from outside, then does whatever the change calls for. It is not undone by cancellation."""
        return await regardless(self._seize(root_id, decide))

    async def _seize(self, root_id: str, decide: Callable[[Seized], bool]) -> Seized | None:
        services = self._services
        if (seized := await services.store.seize(root_id, decide)) is None:
            return None
        services.stored(seized.change)
        ousted = self._running.get(root_id)
        if ousted and ousted.journal.sealed:
            ousted = None
        if ousted:
            ousted.lose()
        custody = seized.change.custody
        if seized.root.state.finished:
            if not ousted:
                for task in (seized.root, *seized.children.values()):
                    services.abandon(task)
        elif custody and custody.owner == services.process:
            held = seized.standing.held_until is not None
            self._drive(Execution(services, seized.lease, dict(seized.children), held=held), copy(seized.root))
        return seized

    def _drive(self, execution: Execution, root: Job | Task) -> None:
        services, root_id = self._services, execution.journal.lease.root_id
        services.feeds.open(root_id).advance((root.task if isinstance(root, Job) else root).seq)

        async def drive() -> bool:
            """False if its journal was closed under it."""
            try:
                await execution.drive(root)
            except Exception:
                log.exception("A run broke off, and will be taken over", extra={"task_id": root_id})
                return True
            return execution.journal.sealed

        def done(driver: asyncio.Task[bool]) -> None:
            services.feeds.release(root_id)
            if self._running.get(root_id) is execution:
                del self._running[root_id]
            if not driver.cancelling() and (driver.cancelled() or not driver.result()):
                services.errand(self._fail_if_ours(execution.journal.lease))

        self._running[root_id] = execution
        self._drivers.start(drive()).add_done_callback(done)
        if self.stopping:
            execution.hand_over(0)

    async def _fail_if_ours(self, lease: Lease) -> None:
        """Unless it changed hands, the run wrote what the store cannot take, and would only do so again."""
        text = f"Its work could not be stored. The gateway's log has the cause, under task {lease.root_id}."

        def fail(seized: Seized) -> bool:
            return seized.standing.fence == lease.fence and end_run(seized, State.FAILED, "error", text)

        await insist(lambda: self.seize(lease.root_id, fail))

    async def keep(self) -> None:
        """Runs until canceled."""
        await asyncio.gather(self._renew(), self._attend())

    async def hand_over(self) -> None:
        """Stops intake and frees every run for another process, or for this one's successor."""
        self.stopping = True
        for execution in self._running.values():
            execution.hand_over(GRACE)
        await self._drivers.finish(GRACE + 3)

    async def _renew(self) -> None:
        began = now()
        while True:
            # A renewal that waited for the store has used up part of the lease that it wrote.
            await asyncio.sleep((self._lease / 4 - max(now() - began, 0)) / SECOND)
            began = now()
            try:
                await insist(self._renew_once)
            except Exception:
                log.exception("Could not renew leases")

    async def _renew_once(self) -> None:
        if leases := [execution.journal.lease for execution in self._running.values()]:
            await self._services.store.renew(leases, now() + self._lease)

    async def _attend(self) -> None:
        tidied = now()
        while True:
            self._news.clear()
            try:
                await self._services.feeds.refresh()
                await self._check_running()
                if self._adopts and not self.stopping:
                    due = await self._services.store.due(now())
                    await self._respite.review(due, self._lease)
                    await self._attend_due(await self._without_early_suspects(due))
                    if now() - tidied > TIDY:
                        tidied = now()
                        await self._services.store.forget_expired(tidied)
            except Unavailable:
                self._respite.owe()
            except Exception:
                log.exception("Could not attend to runs")
            await asyncio.sleep(BREATH)
            await set_within(self._news, ROUND)

    async def _check_running(self) -> None:
        """Finds out which of our runs were canceled, taken over or picked up through another process."""
        running = dict(self._running)
        held = {root_id: execution.pace.held for root_id, execution in running.items()}
        standings = await self._services.store.standings(list(running)) if running else {}
        self._probation.review(standings)
        for root_id, execution in running.items():
            standing = standings.get(root_id)
            if standing is None or standing.fence != execution.journal.lease.fence:
                if not execution.journal.sealed:
                    execution.lose()
            elif execution.pace.held == held[root_id] != (standing.held_until is not None):
                execution.pace.hold(not held[root_id])

    async def _without_early_suspects(self, due: list[Standing]) -> list[Standing]:
        """A dead process's leases lapse up to a renewal apart, and its suspects cannot be ranked until all have."""
        most = self._services.catalog.settings.max_attempts
        if not any(suspect(seen, most) for seen in due):
            return due
        known = {seen.root_id for seen in due}
        horizon = now() + self._lease // 2
        lapsing = [seen for seen in await self._services.store.due(horizon) if seen.custody.due_at <= horizon]
        awaited = {seen.custody.owner for seen in lapsing if seen.root_id not in known}
        return [seen for seen in due if not (suspect(seen, most) and seen.custody.owner in awaited)]

    async def _attend_due(self, due: list[Standing]) -> None:
        verdicts = [(seen.root_id, self._verdict(seen)) for seen in sorted(due, key=likeliest_first, reverse=True)]
        await asyncio.gather(*(self.seize(root_id, decide) for root_id, decide in verdicts if decide))

    def _verdict(self, seen: Standing) -> Callable[[Seized], bool] | None:
        """What to do about a run that is due, provided that it still stands as it was `seen`."""
        settings, custody, at = self._services.catalog.settings, seen.custody, now()

        def end(state: State, reason: StopReason, text: str) -> Callable[[Seized], bool]:
            return lambda seized: seized.standing == seen and end_run(seized, state, reason, text)

        def take_over(seized: Seized) -> bool:
            seized.change.custody = self.custody(custody.attempts + (custody.owner is not None))
            if custody.owner is not None:
                seized.change.records.append(about(seized.root, "recovered", attempt=custody.attempts + 1))
            return seized.standing == seen

        if seen.held_until is not None and seen.held_until <= at:
            return end(State.CANCELED, "canceled", "The client that started it went away and did not come back.")
        if custody.paused:
            return end(State.FAILED, "run_limit", f"Nobody answered within {settings.wait_days:g} days (wait_days).")
        if seen.root_id in self._running or (custody.owner is not None and self._respite.covers(at)):
            return None
        if custody.offered_to not in (None, self._services.process) and at < custody.due_at + self._lease:
            return None
        if lack := self.lacks(seen.agent):
            expired = at > custody.due_at + settings.wait_days * DAY
            return end(State.FAILED, "error", f"No process could take it over. {lack}") if expired else None
        if custody.owner is not None and custody.attempts >= settings.max_attempts:
            text = f"The process running it died {custody.attempts + 1} times at the same step (max_attempts)."
            return end(State.FAILED, "error", text)
        return take_over if self._probation.admits(seen, at, settings.max_attempts) else None
