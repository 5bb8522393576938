"""Who may write to a run."""

from msgspec import Struct


class Lease(Struct, frozen=True):
    """One process's right to write to a run."""

    root_id: str
    fence: int
    """Raised whenever the run changes hands, so that the store can refuse an owner that has been replaced."""


class Fenced(Exception):
    """The lease is no longer this process's."""


class Ownership(Struct, frozen=True, kw_only=True):
    """Where an unfinished run stands."""

    owner: str | None = None
    due_at: int
    """When somebody must look at it again: the lease runs out, or the wait does."""
    paused: bool = False
    approval_id: str | None = None
    attempts: int = 0
    """Take-overs since it last finished a step."""
    offered_to: str | None = None


class RunState(Struct, frozen=True):
    """An unfinished run as the scheduler sees it."""

    root_id: str
    agent: str
    fence: int
    ownership: Ownership
    held_until: int | None
    """Set while the client that started the run is gone and has never learned its id."""
