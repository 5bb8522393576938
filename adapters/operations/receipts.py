"""Fetching the receipt of a run."""

from __future__ import annotations

from collections.abc import AsyncIterator

from isthmus.adapters.operations.operation import Download
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.offload import offload
from isthmus.gateway.receipts.document import written
from isthmus.gateway.receipts.issuing import Receipts


class CreateReceipt(Download[Receipts], frozen=True, kw_only=True):
    """A signed record of a finished run, as far as the viewer may read it."""

    path = "/operations/tasks/{id}/receipt"

    id: str
    agent: str | None = None
    for_caller: bool = False
    with_secrets: bool = False

    @property
    def media_type(self) -> str:
        return "application/json"

    async def chunks(self, source: Receipts, viewer: Caller) -> AsyncIterator[bytes]:
        receipt = await source.create(
            viewer, self.id, agent=self.agent, for_caller=self.for_caller, with_secrets=self.with_secrets
        )
        yield await offload(receipt, written, receipt)
