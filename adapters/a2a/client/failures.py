"""What a failed request means: whether it may have run, whether to try again, and what to tell the caller."""

import random

from isthmus.adapters.a2a.client.remote import Trouble
from isthmus.adapters.a2a.wire.errors import Fault
from isthmus.adapters.a2a.wire.replies import RemoteError
from isthmus.adapters.http.failures import HttpError
from isthmus.gateway.agents.cards import A2ACard

_FIRST_DELAY = 0.25
_LONGEST_DELAY = 5
_TURNED_AWAY = frozenset(Fault) - {Fault.INTERNAL_ERROR}


def untouched(trouble: Trouble) -> bool:
    """Whether the agent certainly did not act on the request."""
    if isinstance(trouble, RemoteError):
        # Proxies also answer 503 when the agent drops a request halfway, but then they name no time to come back.
        busy = trouble.status == 503 and trouble.retry_after is not None
        return busy or trouble.fault in _TURNED_AWAY or 300 <= trouble.status < 500 or trouble.status == 501
    return isinstance(trouble, HttpError) and trouble.unsent


def passing(trouble: Trouble) -> bool:
    """Whether the same request may fare better later."""
    if isinstance(trouble, RemoteError):
        return trouble.status in (408, 429, 500, 502, 503, 504) or trouble.fault is Fault.UNAVAILABLE
    return isinstance(trouble, HttpError) and not trouble.permanent


def delay(trouble: Trouble | None, failures: int) -> float:
    """Seconds to wait after `failures` in a row, spread out so that a crowd does not come back at once."""
    asked = trouble.retry_after if isinstance(trouble, RemoteError) else None
    return max(asked or 0, min(_FIRST_DELAY * 2.0 ** min(failures - 1, 10), _LONGEST_DELAY) * random.uniform(0.75, 1))


def explained(card: A2ACard, trouble: Trouble) -> str:
    if isinstance(trouble, HttpError):
        return f'"{card.name}" did not answer. {trouble}'
    if not isinstance(trouble, RemoteError):
        return f'"{card.name}" sent a reply that could not be read. {trouble}'
    # Their words are left out here, since a refusal may quote the token that it refuses.
    if trouble.status in (401, 403):
        if card.token_env or card.oauth:
            return f'"{card.name}" refused the credential that {card.file} gives it (HTTP {trouble.status}).'
        return f'"{card.name}" wants a credential (HTTP {trouble.status}). Set token_env or oauth in {card.file}.'
    if 300 <= trouble.status < 400:
        return f'"{card.name}" redirects elsewhere (HTTP {trouble.status}). Put its new address in {card.file}.'
    later = f" It asks to be tried again in {trouble.retry_after} s." if trouble.retry_after else ""
    return f'"{card.name}" answered with an error: {trouble}{later}'
