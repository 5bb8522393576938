"""Listing and deciding what waits for an approver."""

from __future__ import annotations

from decimal import Decimal
from typing import ClassVar

from isthmus.adapters.operations.operation import Operation
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.json import Json


class ListApprovals(Operation[Gateway], frozen=True, kw_only=True, forbid_unknown_fields=False):
    """What the viewer may decide, oldest first."""

    path = "/approvals"

    async def perform(self, source: Gateway, viewer: Caller) -> Json:
        return {"approvals": [pending.shown() for pending in await source.approvals.list(viewer)]}


class ShowApproval(Operation[Gateway], frozen=True, kw_only=True, forbid_unknown_fields=False):
    """One request that waits."""

    path = "/approvals/{id}"

    id: str

    async def perform(self, source: Gateway, viewer: Caller) -> Json:
        return (await source.approvals.get(viewer, self.id)).shown()


class Decide(Operation[Gateway], frozen=True, kw_only=True):
    """What approving and refusing share."""

    method = "POST"
    approved: ClassVar[bool]

    id: str
    note: str | None = None
    grant: float | None = None
    """For a limit: how much more, in its own unit."""

    async def perform(self, source: Gateway, viewer: Caller) -> Json:
        grant = None if self.grant is None else Decimal(str(self.grant))
        decided = await source.approvals.decide(viewer, self.id, self.approved, self.note, grant)
        return {"id": decided.approval.id, "task_id": decided.task.id, "approved": self.approved}


class Approve(Decide, frozen=True, kw_only=True):
    """Allows a held call, signs off a result, or raises a limit."""

    path = "/approvals/{id}/approve"
    approved = True


class Refuse(Decide, frozen=True, kw_only=True):
    """Refuses a request."""

    path = "/approvals/{id}/refuse"
    approved = False
