"""Telling the run that keeps killing its process from those that die beside it."""

from collections.abc import Mapping

from isthmus.gateway.clock import SECOND
from isthmus.gateway.tasks.leases import RunState

SUSPECT = 2
"""Take-overs without progress after which a run no longer starts together with the others."""
HEAD_START = SECOND


def likeliest_first(run_state: RunState) -> tuple[int, str]:
    """A key for a descending sort. Ids begin with the time, and the last to arrive is likeliest to be the cause."""
    return run_state.ownership.attempts, run_state.root_id


def suspect(run_state: RunState, max_attempts: int) -> bool:
    ownership = run_state.ownership
    return ownership.owner is not None and ownership.attempts >= max(1, min(SUSPECT, max_attempts - 1))


class CrashLoopGuard:
    """Suspects start one at a time, so the guilty one uses up its attempts first.

    The next waits until this one finishes a step, or has had a head start. On a last attempt, only the step will do.
    """

    def __init__(self) -> None:
        self._root_id: str | None = None
        self._until: int | None = None

    def admits(self, run_state: RunState, at: int, max_attempts: int) -> bool:
        if not suspect(run_state, max_attempts):
            return True
        if self._root_id is not None and (self._until is None or at < self._until):
            return False
        last = run_state.ownership.attempts + 1 >= max_attempts
        self._root_id, self._until = run_state.root_id, None if last else at + HEAD_START
        return True

    def review(self, running: Mapping[str, RunState]) -> None:
        run_state = running.get(self._root_id or "")
        if run_state is None or not run_state.ownership.attempts:
            self._root_id = None
