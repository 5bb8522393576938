"""What each of the SDK's errors means for the caller, for the bill and for another attempt."""

from __future__ import annotations

import math

import anthropic
import httpx2

from isthmus.adapters.http.retry_after import seconds_in
from isthmus.gateway.models.model import ModelError

_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
_PASSING_TYPES = ("overloaded_error", "api_error", "rate_limit_error", "timeout_error")
_PASSING_STATUSES = (408, 409, 429)
# A proxy that gave up waiting does not know what the model went on to do.
_TIMED_OUT = (504, 524)
_DETAIL_LENGTH = 500


def failure(error: anthropic.APIError, key: str) -> ModelError:
    if isinstance(error, anthropic.APIStatusError):
        return _refused(error, key)
    if isinstance(error.__cause__, _NEVER_SENT):
        return ModelError("The model's API could not be reached.", billable=False, retryable=True)
    timed_out = isinstance(error, anthropic.APITimeoutError)
    message = "The model did not answer in time." if timed_out else "The connection to the model broke."
    return ModelError(message, billable=True, retryable=True)


def _refused(error: anthropic.APIStatusError, key: str) -> ModelError:
    status = error.status_code
    said = error.api_message if isinstance(error.api_message, str) else ""
    detail = f": {said.replace(key, '[key]')[:_DETAIL_LENGTH]}" if said else "."
    if error.response.is_success:
        passing = error.type is None or error.type in _PASSING_TYPES
        return ModelError(f"The model failed in mid-answer{detail}", billable=True, retryable=passing)
    if status == 401:
        # Without the API's words, since some servers quote part of the key.
        return ModelError("The model's API did not accept the API key (HTTP 401).", billable=False)
    if "spend_limit" in (error.error_code or ""):
        return ModelError(f"The account has reached its spend limit at the model's API{detail}", billable=False)
    passing = status in _PASSING_STATUSES or (status >= 500 and status != 501)
    retryable = passing and error.response.headers.get("x-should-retry") != "false"
    wait = seconds_in(error.response.headers.get("retry-after"))
    return ModelError(
        f"The model's API answered HTTP {status}{detail}",
        billable=status in _TIMED_OUT,
        retryable=retryable,
        retry_after=wait if retryable and wait != math.inf else None,
    )
