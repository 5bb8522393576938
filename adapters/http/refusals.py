"""Refused requests in the audit trail, at a rate that a flood cannot raise."""

import time
from collections import Counter
from collections.abc import Callable

from starlette.types import Scope

from isthmus.adapters.http.bodies import status_of
from isthmus.adapters.http.site import path_of
from isthmus.gateway.audit.records import Record
from isthmus.gateway.errors import Refusal

PER_MINUTE = 20
"""For each kind, so that a flood of one does not hide the others. The next record counts those that were left out."""
_KINDS = {401: "unauthenticated", 403: "forbidden", 413: "too_large", 429: "rate", 503: "unavailable"}


class Refusals:
    """Writes audit records of refusals, and counts those past its rate."""

    def __init__(self, audit: Callable[[Record], None]) -> None:
        self._audit = audit
        self._minute_ends = 0.0
        self._written: Counter[str] = Counter()
        self._pending: Counter[str] = Counter()

    def note(self, scope: Scope, refusal: Refusal) -> None:
        """Only the path's first segment is kept: a careless client may put its token anywhere after that."""
        if (moment := time.monotonic()) >= self._minute_ends:
            self._minute_ends, self._written = moment + 60, Counter()
        why = _KINDS.get(status_of(refusal), "invalid")
        self._pending[why] += 1
        if self._written[why] >= PER_MINUTE:
            return
        self._written[why] += 1
        caller, client = scope.get("caller"), scope.get("client")
        area = path_of(scope).lstrip("/").partition("/")[0]
        detail = {
            "why": why,
            "count": self._pending.pop(why),
            "reason": str(refusal),
            "route": f"/{area}" if len(area) <= 16 and area.isprintable() else None,
            "address": client[0][:64] if client else None,
        }
        self._audit(Record("refused", caller.name if caller else None, detail=detail))
