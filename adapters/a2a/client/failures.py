"""What a failed request means: whether it may have run, whether to try again, and what to tell the caller."""

import random

from isthmus.adapters.a2a.client.card import A2ACard
from isthmus.adapters.a2a.client.remote import RequestFailure
from isthmus.adapters.a2a.wire.errors import Fault
from isthmus.adapters.a2a.wire.replies import RemoteError
from isthmus.adapters.http.access import Refused
from isthmus.adapters.http.failures import HttpError
from isthmus.gateway.errors import Stopped, Unreachable

_FIRST_DELAY = 0.25
_LONGEST_DELAY = 5
_TURNED_AWAY = frozenset(Fault) - {Fault.INTERNAL_ERROR}


def untouched(failure: RequestFailure) -> bool:
    """Whether the agent certainly did not act on the request."""
    if isinstance(failure, RemoteError):
        # Proxies also answer 503 when the agent drops a request halfway, but then they name no time to come back.
        busy = failure.status == 503 and failure.retry_after is not None
        return busy or failure.fault in _TURNED_AWAY or 300 <= failure.status < 500 or failure.status == 501
    return isinstance(failure, HttpError) and failure.unsent


def passing(failure: RequestFailure) -> bool:
    """Whether the same request may fare better later."""
    if isinstance(failure, RemoteError):
        return failure.status in (408, 429, 500, 502, 503, 504) or failure.fault is Fault.UNAVAILABLE
    return isinstance(failure, HttpError) and not failure.permanent


def delay(failure: RequestFailure | None, failures: int) -> float:
    """Seconds to wait after `failures` in a row, spread out so that a crowd does not come back at once."""
    asked = failure.retry_after if isinstance(failure, RemoteError) else None
    return max(asked or 0, min(_FIRST_DELAY * 2.0 ** min(failures - 1, 10), _LONGEST_DELAY) * random.uniform(0.75, 1))


def stopped(failure: RequestFailure | None, text: str, *, ran: bool | None = None) -> Stopped:
    """`Unreachable`, if the agent is down rather than at odds with this request."""
    if isinstance(failure, RemoteError) and failure.status in (502, 503, 504):
        return Unreachable(text, f"It answered with HTTP {failure.status}.", ran=ran)
    if isinstance(failure, HttpError) and not isinstance(failure, Refused) and (failure.unsent or passing(failure)):
        return Unreachable(text, str(failure), ran=ran)
    return Stopped("error", text, ran=ran)


def explained(card: A2ACard, failure: RequestFailure) -> str:
    if isinstance(failure, Refused):
        return f'"{card.name}" {failure}'
    if isinstance(failure, HttpError):
        return f'"{card.name}" did not answer. {failure}'
    if not isinstance(failure, RemoteError):
        return f'"{card.name}" sent a reply that could not be read. {failure}'
    if 300 <= failure.status < 400:
        return f'"{card.name}" redirects elsewhere (HTTP {failure.status}). Put its new address in {card.file}.'
    later = f" It asks to be tried again in {failure.retry_after} s." if failure.retry_after else ""
    return f'"{card.name}" answered with an error: {failure}{later}'
