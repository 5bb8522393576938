"""The `Retry-After` header, read and written."""

import math
import time
from datetime import UTC
from email.utils import parsedate_to_datetime

from isthmus.gateway.errors import RateLimited, Refusal

_LONGEST = 24 * 3600


def seconds_in(header: str | None) -> float | None:
    """How long the header asks to wait, which may be for ever."""
    if not header:
        return None
    try:
        seconds = float(header)
    except ValueError:
        try:
            moment = parsedate_to_datetime(header)
        except (ValueError, OverflowError):
            return None
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time()
    return None if math.isnan(seconds) else max(seconds, 0)


def whole_seconds_in(header: str | None) -> int | None:
    """Rounded up, and at most a day."""
    seconds = seconds_in(header)
    return None if seconds is None else math.ceil(min(seconds, _LONGEST))


def header_for(refusal: Refusal, status: int) -> dict[str, str]:
    wait = refusal.retry_after if isinstance(refusal, RateLimited) else 1 if status == 503 else None
    return {"Retry-After": str(wait)} if wait else {}
