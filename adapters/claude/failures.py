"""What each of the SDK's errors means for the caller, for the bill and for another attempt.

They are never chained: the SDK's errors hold the request, and so the key.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import anthropic
import httpx2

from isthmus.adapters.claude.stream import unreadable
from isthmus.adapters.http.providers import quoted, refusal
from isthmus.gateway.models.model import Endpoint, ModelError

log = logging.getLogger(__name__)

_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
_LASTING_TYPES = ("invalid_request_error", "authentication_error", "permission_error", "billing_error")


@contextmanager
def sending(endpoint: Endpoint) -> Iterator[None]:
    try:
        with receiving(endpoint):
            yield
    except ModelError:
        raise
    except Exception as error:
        # Each cloud's library has errors of its own for credentials that it cannot find or renew.
        log.warning('The "%s" provider could not make a request: %r', endpoint.api, error)
        text = f'The "{endpoint.api}" provider lacks credentials or a setting. The gateway\'s log has the cause.'
        raise ModelError(text, billable=False) from None


@contextmanager
def receiving(endpoint: Endpoint) -> Iterator[None]:
    try:
        yield
    except anthropic.APIStatusError as error:
        raise _refused(error, endpoint) from None
    except anthropic.APIError as error:
        raise _broken(error) from None
    except UnicodeEncodeError:
        raise ModelError("The prompt has text that is not valid Unicode.", billable=False) from None
    except (ValueError, RecursionError, httpx2.HTTPError):
        raise unreadable() from None


def _broken(error: anthropic.APIError) -> ModelError:
    if isinstance(error.__cause__, _NEVER_SENT):
        return ModelError("The model's API could not be reached.", billable=False, retryable=True)
    timed_out = isinstance(error, anthropic.APITimeoutError)
    message = "The model did not answer in time." if timed_out else "The connection to the model broke."
    return ModelError(message, billable=True, retryable=True)


def _refused(error: anthropic.APIStatusError, endpoint: Endpoint) -> ModelError:
    response = error.response
    if response.is_success:
        message = f"The model failed in mid-answer{quoted(endpoint, error.api_message)}"
        return ModelError(message, billable=True, retryable=error.type not in _LASTING_TYPES)
    return refusal(endpoint, response.status_code, response.headers, response.content)
