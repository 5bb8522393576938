"""The runs that this process works on: starting them, keeping their leases, and taking over those that nobody has."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from copy import copy
from itertools import islice

import msgspec

from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.audit.records import about, ending
from isthmus.gateway.background import BackgroundTasks, shielded
from isthmus.gateway.clock import DAY, SECOND, now
from isthmus.gateway.errors import Unavailable
from isthmus.gateway.fairness import in_turn
from isthmus.gateway.jobs.control import RunControl
from isthmus.gateway.jobs.journal import retry_while_unavailable
from isthmus.gateway.jobs.services import Services
from isthmus.gateway.phrases import counted
from isthmus.gateway.runner.crash_loops import CrashLoopGuard, likeliest_first, suspect
from isthmus.gateway.runner.execution import Execution, NewRun
from isthmus.gateway.runner.kinds import KindRegistry
from isthmus.gateway.runner.lease_grace import LeaseGrace
from isthmus.gateway.runner.standby import OpenStore, Standby
from isthmus.gateway.signals import set_within
from isthmus.gateway.storage.tasks import Preempted
from isthmus.gateway.tasks.events import Decision, Received, Status, Step
from isthmus.gateway.tasks.leases import Lease, Ownership, RunState
from isthmus.gateway.tasks.parts import Message, said
from isthmus.gateway.tasks.states import State, StopReason
from isthmus.gateway.tasks.task import Task

log = logging.getLogger(__name__)

ROUND = 0.5
"""Seconds between looks for runs that are due."""
MIN_INTERVAL = 0.02
"""The least time between two reactions to other processes' writes."""
TIDY = 60 * SECOND
AT_ONCE = 128
"""The due runs that are attended to in one round."""


def end_run(preempted: Preempted, state: State, reason: StopReason, text: str, **detail: object) -> bool:
    for task in (*preempted.children.values(), preempted.root):
        ending_state = state if task is preempted.root else State.CANCELED
        status = Status(ending_state, said(text), task.usage, reason if task is preempted.root else "canceled")
        preempted.change.log(task, status)
        preempted.change.records.append(ending(task, **detail))
    return True


class Scheduler:
    """Decides which runs this process works on, and keeps their leases."""

    def __init__(
        self, services: Services, kinds: KindRegistry, open_store: OpenStore, *, works: bool, adopts: bool
    ) -> None:
        """A process that `works` runs what is sent through it. One that `adopts` also runs what others have left."""
        self.works = works
        self.stopping = False
        self._adopts = adopts
        self._services = services
        self._kinds = kinds
        self._running: dict[str, RunControl] = {}
        self._drivers = BackgroundTasks()
        self._crash_loops = CrashLoopGuard()
        self._lease_grace = LeaseGrace(services.store)
        self._standby = Standby(services, open_store, self._lease)
        self._news = asyncio.Event()
        services.store.on_change(self._news.set)

    @property
    def running(self) -> int:
        return len(self._running)

    def ownership(self, attempts: int = 0) -> Ownership:
        return Ownership(owner=self._services.process, due_at=now() + self._lease, attempts=attempts)

    @property
    def _lease(self) -> int:
        return int(self._services.catalog.settings.lease_seconds * SECOND)

    def lacks(self, agent: str) -> str | None:
        """Why this process cannot take on a run of `agent`."""
        card = self._services.catalog.card(agent)
        return self._kinds.missing(card) if card else f'There is no card for "{agent}".'

    def start(self, run: NewRun) -> None:
        self._drive(RunControl(self._services, Lease(run.view.task.id, 1)), run, {})

    @property
    def catalog(self) -> Catalog:
        return self._services.catalog

    def resume(self, preempted: Preempted, outcome: Message | Decision, key: str | None = None) -> None:
        """Gives a paused run what it waited for, and says who carries on: this process if it can, else any that can.

        `key` names the step, if that is no longer the one under which the run asked.
        """
        root, change = preempted.root, preempted.change
        waiting = root.status.waiting
        assert waiting is not None
        asker = preempted.children.get(waiting.task_id, root)
        if asker is not root and isinstance(outcome, Message):
            change.log(asker, Received(outcome))
        change.log(asker, Step(key or waiting.key, msgspec.to_builtins(outcome)))
        lack = self.lacks(root.agent) if self.works else None
        note = said(f"Waiting for a process that can run it. {lack}") if lack else None
        change.log(root, Status(State.WORKING, note, root.usage))
        here = self.works and not (lack or self.stopping) and waiting.process in (None, self._services.process)
        change.ownership = self.ownership() if here else Ownership(due_at=now(), offered_to=waiting.process)

    def hold(self, root_id: str, held: bool) -> None:
        if control := self._running.get(root_id):
            control.pace.hold(held)

    async def preempt(self, root_id: str, decide: Callable[[Preempted], bool]) -> Preempted | None:
        """Changes a run from outside, then does whatever the change calls for. It is not undone by cancellation."""
        return await shielded(self._preempt(root_id, decide))

    async def _preempt(self, root_id: str, decide: Callable[[Preempted], bool]) -> Preempted | None:
        services = self._services
        if (preempted := await services.store.preempt(root_id, decide)) is None:
            return None
        services.stored(preempted.change)
        ousted = self._running.get(root_id)
        if ousted and ousted.journal.sealed:
            ousted = None
        if ousted:
            ousted.lose()
        ownership = preempted.change.ownership
        if preempted.root.state.finished:
            if not ousted:
                for task in (preempted.root, *preempted.children.values()):
                    self._kinds.abandon(task)
        elif ownership and ownership.owner == services.process:
            held = preempted.run_state.held_until is not None
            self._drive(
                RunControl(services, preempted.lease, held=held), copy(preempted.root), dict(preempted.children)
            )
        return preempted

    def _drive(self, control: RunControl, root: NewRun | Task, dormant: dict[str, Task]) -> None:
        services, root_id = self._services, control.journal.lease.root_id
        services.feeds.open(root_id).advance((root.view.task if isinstance(root, NewRun) else root).seq)

        async def drive() -> bool:
            """False if its journal was closed under it."""
            try:
                await Execution(control, self._kinds, self._standby, dormant).drive(root)
            except Exception:
                log.exception("A run broke off, and will be taken over", extra={"task_id": root_id})
                return True
            return control.journal.sealed

        def done(driver: asyncio.Task[bool]) -> None:
            services.feeds.release(root_id)
            if self._running.get(root_id) is control:
                del self._running[root_id]
            if not driver.cancelling() and (driver.cancelled() or not driver.result()):
                services.in_background(self._fail_if_ours(control.journal.lease, control.journal.refusal))

        self._running[root_id] = control
        self._drivers.start(drive()).add_done_callback(done)
        if self.stopping:
            control.hand_over(0)

    async def _fail_if_ours(self, lease: Lease, refusal: str | None) -> None:
        """Unless it changed hands, the run wrote what the store cannot take, and would only do so again."""
        text = refusal or f"Its work could not be stored. The gateway's log has the cause, under task {lease.root_id}."

        def fail(preempted: Preempted) -> bool:
            return preempted.run_state.fence == lease.fence and end_run(preempted, State.FAILED, "error", text)

        await retry_while_unavailable(lambda: self.preempt(lease.root_id, fail))

    async def keep(self) -> None:
        """Runs until canceled."""
        self._standby.start()
        try:
            await asyncio.gather(self._renew(), self._attend())
        finally:
            self._standby.close()

    async def hand_over(self, grace: float) -> None:
        """Stops intake and frees every run for another process, or for this one's successor."""
        self.stopping = True
        for control in self._running.values():
            control.hand_over(grace)
            control.pace.move()
        await self._drivers.finish(grace + 3)

    async def _renew(self) -> None:
        began = now()
        while True:
            # A renewal that waited for the store has used up part of the lease that it wrote.
            await asyncio.sleep((self._lease / 4 - max(now() - began, 0)) / SECOND)
            began = now()
            try:
                await retry_while_unavailable(self._renew_once)
            except Exception:
                log.exception("Could not renew leases")

    async def _renew_once(self) -> None:
        if leases := [control.journal.lease for control in self._running.values()]:
            await self._services.store.renew(leases, now() + self._lease)
        self._standby.renewed(self._lease)

    async def _attend(self) -> None:
        tidied = now()
        while True:
            self._news.clear()
            try:
                await self._services.feeds.refresh()
                await self._check_running()
                if self._adopts and not self.stopping:
                    due = await self._services.store.due(now())
                    await self._lease_grace.review(due, self._lease)
                    await self._attend_due(await self._without_early_suspects(due))
                    if now() - tidied > TIDY:
                        tidied = now()
                        await self._services.store.forget_expired(tidied)
            except Unavailable:
                self._lease_grace.owe()
            except Exception:
                log.exception("Could not attend to runs")
            await asyncio.sleep(MIN_INTERVAL)
            await set_within(self._news, ROUND)

    async def _check_running(self) -> None:
        """Finds out which of our runs were canceled, taken over or picked up through another process."""
        running = dict(self._running)
        held = {root_id: control.pace.held for root_id, control in running.items()}
        run_states = await self._services.store.run_states(list(running)) if running else {}
        self._crash_loops.review(run_states)
        for root_id, control in running.items():
            run_state = run_states.get(root_id)
            if run_state is None or run_state.fence != control.journal.lease.fence:
                if not control.journal.sealed:
                    control.lose()
            elif control.pace.held == held[root_id] != (run_state.held_until is not None):
                control.pace.hold(not held[root_id])

    async def _without_early_suspects(self, due: list[RunState]) -> list[RunState]:
        """A dead process's leases lapse up to a renewal apart, and its suspects cannot be ranked until all have."""
        most = self._services.catalog.settings.max_attempts
        if not any(suspect(seen, most) for seen in due):
            return due
        known = {seen.root_id for seen in due}
        horizon = now() + self._lease // 2
        lapsing = [seen for seen in await self._services.store.due(horizon) if seen.ownership.due_at <= horizon]
        awaited = {seen.ownership.owner for seen in lapsing if seen.root_id not in known}
        return [seen for seen in due if not (suspect(seen, most) and seen.ownership.owner in awaited)]

    async def _attend_due(self, due: list[RunState]) -> None:
        due = sorted(due, key=likeliest_first, reverse=True)
        if len(due) > AT_ONCE:
            due = in_turn(due, lambda seen: seen.agent)
        verdicts = ((seen.root_id, self._verdict(seen)) for seen in due)
        changes = (self.preempt(root_id, decide) for root_id, decide in verdicts if decide)
        if len(await asyncio.gather(*islice(changes, AT_ONCE))) == AT_ONCE:
            self._news.set()

    def _verdict(self, seen: RunState) -> Callable[[Preempted], bool] | None:
        """What to do about a run that is due, provided that it still stands as it was `seen`."""
        settings, ownership, at = self._services.catalog.settings, seen.ownership, now()

        def end(state: State, reason: StopReason, text: str) -> Callable[[Preempted], bool]:
            return lambda preempted: preempted.run_state == seen and end_run(preempted, state, reason, text)

        def take_over(preempted: Preempted) -> bool:
            preempted.change.ownership = self.ownership(ownership.attempts + (ownership.owner is not None))
            if ownership.owner is not None:
                preempted.change.records.append(about(preempted.root, "recovered", attempt=ownership.attempts + 1))
            return preempted.run_state == seen

        if seen.held_until is not None and seen.held_until <= at:
            return end(State.CANCELED, "canceled", "The client that started it went away and did not come back.")
        if ownership.paused:
            text = f"Nobody answered within {counted(settings.wait_days, 'day')} (wait_days)."
            return end(State.FAILED, "run_limit", text)
        if seen.root_id in self._running or (ownership.owner is not None and self._lease_grace.covers(at)):
            return None
        if ownership.offered_to not in (None, self._services.process) and at < ownership.due_at + self._lease:
            return None
        if lack := self.lacks(seen.agent):
            expired = at > ownership.due_at + settings.wait_days * DAY
            return end(State.FAILED, "error", f"No process could take it over. {lack}") if expired else None
        if ownership.owner is not None and ownership.attempts >= settings.max_attempts:
            text = f"The process running it died {ownership.attempts + 1} times at the same step (max_attempts)."
            return end(State.FAILED, "error", text)
        return take_over if self._crash_loops.admits(seen, at, settings.max_attempts) else None
