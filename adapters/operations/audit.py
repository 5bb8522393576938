"""Exporting and verifying the audit trail."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from datetime import date
from typing import Literal

from isthmus.adapters.operations.operation import Download, Operation, Stores, span
from isthmus.gateway.audit.chain import Broken, Link
from isthmus.gateway.audit.export import csv_heading, csv_line, json_line
from isthmus.gateway.errors import Forbidden
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.json import Json

_LINES = 200
"""Records after which other callers get a turn."""


def _require_auditor(viewer: Caller) -> None:
    if not viewer.reads_all_runs or viewer.agents is not None:
        raise Forbidden("The audit trail needs an admin's or an auditor's token that is not limited to some agents.")


class ExportAudit(Download[Stores], frozen=True, kw_only=True):
    """The records of some days. It raises `Broken` at one that cannot be read."""

    path = "/operations/audit"

    format: Literal["jsonl", "csv"] = "jsonl"
    since: date | None = None
    until: date | None = None

    @property
    def media_type(self) -> str:
        return "text/csv" if self.format == "csv" else "application/jsonl"

    async def chunks(self, source: Stores, viewer: Caller) -> AsyncIterator[bytes]:
        _require_auditor(viewer)
        first, last = span(self.since, self.until)
        await source.trail.seal()
        yield csv_heading() if self.format == "csv" else b""
        line = csv_line if self.format == "csv" else json_line
        async for sealed in source.trail.sealed():
            if first <= sealed.at < last:
                yield line(sealed)
            if sealed.link.position % _LINES == 0:
                await asyncio.sleep(0)


class VerifyAudit(Operation[Stores], frozen=True, kw_only=True):
    """Whether the chain holds, and whether it still has a head that was noted earlier."""

    path = "/operations/audit/verify"

    head: str | None = None

    async def perform(self, source: Stores, viewer: Caller) -> Json:
        _require_auditor(viewer)
        lodged = None if self.head is None else Link.parse(self.head)
        await source.trail.seal()
        try:
            verified = await source.trail.verify(lodged)
        except Broken as broken:
            return {"ok": False, "problem": str(broken)}
        return {"ok": True, "records": verified.count, "head": str(verified.head)}
