"""What a person needs in order to review runs: how each began, what never reached it, and what approvers decided."""

from __future__ import annotations

from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from isthmus.gateway.audit.records import Record
from isthmus.gateway.home.live import Home
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.service.approvals import Pending
from isthmus.gateway.service.roles import reads_run, reads_runs
from isthmus.gateway.service.tasks import is_id
from isthmus.gateway.service.waiting_request import WaitingRequest
from isthmus.gateway.storage.tasks import TaskStore
from isthmus.gateway.tasks.events import Approval, Decision, Status
from isthmus.gateway.tasks.parts import Message
from isthmus.gateway.tasks.task import Task, TaskView

BATCH = 200


class ReviewStore(Protocol):
    """The reads that only a review makes."""

    async def openings(self, task_ids: list[str]) -> dict[str, str]:
        """The start of each task's first message, as text."""

    async def unread(self, root_id: str) -> list[Message]:
        """Messages that were sent to a working run, and that it has not taken in."""

    async def decisions(self, before: int | None, limit: int) -> list[tuple[int, Record]]:
        """The audit trail's `decided` records with their numbers, newest first."""

    async def decisions_naming(self, identifier: str) -> list[tuple[int, Record]]:
        """Those in which the id of a run or of a request appears, oldest first."""


class Decided(Struct, frozen=True):
    """One decision, as the audit trail has it."""

    number: int
    at: int
    approval_id: str
    subject: str
    agent: str
    decision: Decision
    caller: str
    root_id: str
    root_agent: str

    @classmethod
    def of(cls, number: int, record: Record) -> Decided:
        detail, note, grant = record.detail, record.detail.get("note"), record.detail.get("grant")
        decision = Decision(
            bool(detail["approved"]),
            str(detail["by"]),
            note if isinstance(note, str) else None,
            grant if isinstance(grant, int) else 0,
        )
        approval_id, subject, agent = (str(detail[key]) for key in ("approval", "subject", "call"))
        run = (record.caller or "", record.root_id or "", record.agent or "")
        return cls(number, record.at, approval_id, subject, agent, decision, *run)

    def concerns(self, viewer: Caller) -> bool:
        return any(reads_run(viewer, involved, self.root_agent) for involved in (self.decision.by, self.caller))


class Progress(Struct, frozen=True):
    """What a run that asks for more has done so far."""

    view: TaskView
    steps: list[Task]

    @property
    def by_agent(self) -> dict[str, tuple[int, int]]:
        """For each agent that the run itself called: how many calls have ended, and what they cost."""
        sums: dict[str, tuple[int, int]] = {}
        for step in self.steps:
            if step.parent_id == self.view.task.id and step.state.finished:
                calls, cost = sums.get(step.agent, (0, 0))
                sums[step.agent] = (calls + 1, cost + step.usage.cost)
        return sums

    @property
    def latest(self) -> str:
        """The answer as far as it has been written, or else the last turn."""
        turns = [message for message in self.view.history if message.is_turn]
        return self.view.text or (turns[-1].text if turns else "")


class Review:
    """Reads for the console. A method that takes a task trusts that the viewer may see it."""

    def __init__(self, records: ReviewStore, store: TaskStore, home: Home) -> None:
        self._home = home
        self._records = records
        self._store = store

    async def openings(self, tasks: list[Task]) -> dict[str, str]:
        return await self._records.openings([task.id for task in tasks]) if tasks else {}

    async def unread(self, root: Task) -> list[Message]:
        return await self._records.unread(root.id)

    async def progress(self, root: Task) -> Progress:
        [view] = await self._store.views([root])
        return Progress(view, await self._store.children(root.id))

    async def waiting(self, viewer: Caller, approval_id: str) -> Pending | None:
        """A request that waits, in a run that the viewer may read. They may not be able to decide it."""
        for task in await self._store.awaiting_approval(approval_id) if is_id(approval_id) else ():
            if reads_run(viewer, task.caller.name, task.agent):
                request = WaitingRequest(self._home.catalog, self._store, task)
                _, groups = await request.deciders()
                return Pending(task, replace(request.approval, by=groups))
        return None

    async def decided_in(self, root: Task) -> list[Decided]:
        found = (Decided.of(*each) for each in await self._records.decisions_naming(root.id))
        return [decided for decided in found if decided.root_id == root.id]

    async def history(self, viewer: Caller, before: int | None, limit: int) -> tuple[list[Decided], int | None]:
        """A page of the decisions that concern the viewer, and the `before` of the next page if there is one."""
        kept: list[Decided] = []
        while len(kept) <= limit and (batch := await self._records.decisions(before, BATCH)):
            kept += (decided for each in batch if (decided := Decided.of(*each)).concerns(viewer))
            before = batch[-1][0]
        return kept[:limit], kept[limit - 1].number if len(kept) > limit else None

    async def decided(self, viewer: Caller, approval_id: str) -> tuple[Decided, Approval | None] | None:
        """A decision, and what was asked if the viewer may read that and the run is still stored.

        A run's caller is not shown the request, which may hold a result that was refused its sign-off.
        """
        found = await self._records.decisions_naming(approval_id) if is_id(approval_id) else []
        named = (Decided.of(*each) for each in found)
        decided = next((each for each in named if each.approval_id == approval_id), None)
        if decided is None or not (reads_runs(viewer) and viewer.in_scope(decided.root_agent)):
            return None
        approval = await self._request(decided)
        was_asked = approval is not None and not set(viewer.groups).isdisjoint(approval.by)
        if was_asked or viewer.reads_all_runs or viewer.name == decided.decision.by:
            return decided, approval
        return (decided, None) if decided.concerns(viewer) else None

    async def _request(self, decided: Decided) -> Approval | None:
        root = await self._store.task(decided.root_id)
        entries = await self._store.entries(root.id, 0, root.seq) if root else []
        waits = (entry.event.waiting for entry in entries if isinstance(entry.event, Status) and entry.event.waiting)
        return next(
            (wait.approval for wait in waits if wait.approval and wait.approval.id == decided.approval_id), None
        )
