"""Refused requests in the audit trail, at a rate that a flood cannot raise."""

import time
from collections.abc import Callable

from starlette.types import Scope

from adapters.http.bodies import status_of
from adapters.http.site import path_of
from gateway.audit.records import Record
from gateway.errors import Refusal

PER_MINUTE = 60


class Refusals:
    def __init__(self, audit: Callable[[Record], None]) -> None:
        self._audit = audit
        self._minute_ends = 0.0
        self._left = 0
        self._skipped = 0

    def note(self, scope: Scope, refusal: Refusal) -> None:
        """Only the path's first segment is kept: a careless client may put its token anywhere after that."""
        if (moment := time.monotonic()) >= self._minute_ends:
            self._minute_ends, self._left = moment + 60, PER_MINUTE
        if not self._left:
            self._skipped += 1
            return
        caller, client = scope.get("caller"), scope.get("client")
        area = path_of(scope).lstrip("/").partition("/")[0]
        detail = {
            "status": status_of(refusal),
            "reason": str(refusal),
            "route": f"/{area}" if len(area) <= 16 and area.isprintable() else None,
            "address": client[0][:64] if client else None,
            "skipped_before": self._skipped,
        }
        self._left, self._skipped = self._left - 1, 0
        self._audit(Record("refused", caller.name if caller else None, detail=detail))
