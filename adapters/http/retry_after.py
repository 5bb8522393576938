"""The `Retry-After` header, read and written."""

import math
import time
from datetime import UTC
from email.utils import parsedate_to_datetime

from gateway.errors import RateLimited, Refusal

_LONGEST = 24 * 3600


def seconds_in(header: str | None) -> float | None:
    """How long the header asks to wait, at most a day."""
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
    return None if math.isnan(seconds) else min(max(seconds, 0), _LONGEST)


def header_for(refusal: Refusal, status: int) -> dict[str, str]:
    wait = refusal.retry_after if isinstance(refusal, RateLimited) else 1 if status == 503 else None
    return {"Retry-After": str(wait)} if wait else {}
