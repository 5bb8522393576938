"""Deciding what waits for an approver. Nothing that an agent or a reply can reach leads here."""

from __future__ import annotations

from decimal import Decimal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from isthmus.gateway.audit.records import about
from isthmus.gateway.clock import iso
from isthmus.gateway.errors import Forbidden, Invalid, Unknown
from isthmus.gateway.guard.redaction import Redactor
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.json import Json
from isthmus.gateway.money import from_usd
from isthmus.gateway.runner.scheduler import Scheduler
from isthmus.gateway.service.waiting_request import WaitingRequest
from isthmus.gateway.storage.tasks import Preempted, TaskStore
from isthmus.gateway.tasks.events import Approval, Decision
from isthmus.gateway.tasks.task import Task


class UnknownApproval(Unknown):
    """No such request waits, or this approver may not decide it."""

    def __init__(self, approval_id: str) -> None:
        super().__init__(f'Nothing waits for your approval under "{approval_id[:100]}". It may have been decided.')


class Pending(Struct, frozen=True):
    """A request that waits for an approver."""

    task: Task
    """The root of the run that waits."""
    approval: Approval
    """Its `by` is as the policies now have it."""
    barred: str | None = None
    """Why this approver may refuse it and may not approve it, as a sentence."""
    step: str = ""
    """Where the run will look for the decision."""

    def shown(self) -> dict[str, Json]:
        task, approval = self.task, self.approval
        return {
            "id": approval.id,
            "subject": approval.subject,
            "agent": approval.agent,
            "parts": msgspec.to_builtins(approval.parts),
            "reason": approval.reason,
            "by": approval.by,
            "barred": self.barred,
            "task_id": task.id,
            "root_agent": task.agent,
            "caller": task.caller.name,
            "tainted": task.tainted,
            **task.usage.cost_shown(),
            "asked_at": iso(task.updated_at),
        }


class Approvals:
    """Lists and decides requests for approval, by the policies now in force."""

    def __init__(self, store: TaskStore, scheduler: Scheduler) -> None:
        self._store = store
        self._scheduler = scheduler

    async def list(self, approver: Caller) -> list[Pending]:
        """What `approver` may decide, oldest first."""
        found = [await self._pending(task, approver) for task in await self._store.awaiting_approval()]
        return [pending for pending in found if pending]

    async def get(self, approver: Caller, approval_id: str) -> Pending:
        for task in await self._store.awaiting_approval(approval_id) if approval_id.isprintable() else ():
            if pending := await self._pending(task, approver):
                return pending
        raise UnknownApproval(approval_id)

    async def _pending(self, task: Task, approver: Caller) -> Pending | None:
        if not approver.in_scope(task.agent):
            return None
        request = WaitingRequest(self._scheduler.catalog, self._store, task)
        step, groups = await request.deciders()
        if not approver.admin and set(approver.groups).isdisjoint(groups):
            return None
        barred = None
        if approver.name == task.caller.name and (source := await request.not_self()):
            barred = f'This run is your own, so somebody else must approve it ("approval.self: false", {source}).'
        return Pending(task, replace(request.approval, by=groups), barred, step)

    async def decide(
        self, approver: Caller, approval_id: str, approved: bool, note: str | None = None, grant: Decimal | None = None
    ) -> Pending:
        """`grant` is for a limit: how much more, in dollars, tokens, turns or seconds."""
        approver.refuse_if_read_only()
        pending = await self.get(approver, approval_id)
        if approved and pending.barred:
            raise Forbidden(pending.barred)
        approval = pending.approval
        # The note goes into the audit trail, which is kept long and read by others.
        note = Redactor().text(note)[0] if note else None
        decision = Decision(approved, approver.name, note, _granted(approval, grant) if approved else 0)

        def apply(preempted: Preempted) -> bool:
            # The id names one request, so a decision can never land on a later one.
            if preempted.run_state.ownership.approval_id != approval_id:
                return False
            detail = {"approval": approval_id, "subject": approval.subject, "call": approval.agent}
            record = about(
                preempted.root,
                "decided",
                approved=approved,
                by=approver.name,
                note=decision.note,
                grant=decision.grant,
                **detail,
            )
            preempted.change.records.append(record)
            self._scheduler.resume(preempted, decision, pending.step)
            return True

        if await self._scheduler.preempt(pending.task.id, apply) is None:
            raise UnknownApproval(approval_id)
        return pending


def _granted(approval: Approval, grant: Decimal | None) -> int:
    if grant is None:
        return approval.grant
    if approval.limit is None:
        raise Invalid("Only a request to raise a limit takes an amount.")
    if not grant.is_finite() or not 0 < grant <= 10**9:
        raise Invalid("The amount to grant must be more than zero, and at most a billion.")
    if approval.limit in ("tokens", "turns") and grant != int(grant):
        raise Invalid(f"The amount to grant must be a whole number of {approval.limit}.")
    return from_usd(grant) if approval.limit == "cost" else int(grant * 1000 if approval.limit == "seconds" else grant)
