"""The states of a task and the moves between them."""

from enum import StrEnum
from typing import Literal

from isthmus.gateway.errors import Failure


class State(StrEnum):
    """The states of A2A, which the gateway uses for every task."""

    SUBMITTED = "submitted"
    WORKING = "working"
    INPUT_REQUIRED = "input-required"
    AUTH_REQUIRED = "auth-required"
    COMPLETED = "completed"
    FAILED = "failed"
    REJECTED = "rejected"
    CANCELED = "canceled"

    @property
    def finished(self) -> bool:
        return not MOVES[self]

    @property
    def paused(self) -> bool:
        return self in _PAUSES

    @property
    def running(self) -> bool:
        return self in _RUNNING


_RUNNING = frozenset({State.SUBMITTED, State.WORKING})
_PAUSES = frozenset({State.INPUT_REQUIRED, State.AUTH_REQUIRED})
_ENDINGS = frozenset({State.COMPLETED, State.FAILED, State.REJECTED, State.CANCELED})
_AFTER_A_PAUSE = frozenset({State.WORKING, State.FAILED, State.CANCELED})

MOVES: dict[State, frozenset[State]] = {
    State.SUBMITTED: frozenset({State.WORKING, State.REJECTED, State.CANCELED}),
    State.WORKING: frozenset({State.WORKING}) | _PAUSES | _ENDINGS,
    State.INPUT_REQUIRED: _AFTER_A_PAUSE,
    State.AUTH_REQUIRED: _AFTER_A_PAUSE,
    State.COMPLETED: frozenset(),
    State.FAILED: frozenset(),
    State.REJECTED: frozenset(),
    State.CANCELED: frozenset(),
}

Completion = Literal["done", "truncated", "keyword", "consensus", "judge", "max_turns", "stalled"]
StopReason = Completion | Failure | Literal["canceled"]
LIMITS = ("cost_cap", "budget", "run_limit")
"""The failures that come of a limit rather than of the agent."""
