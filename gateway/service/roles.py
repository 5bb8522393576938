"""What a role is kept from. It holds even for what is stored under the same caller's name, by another token."""

from isthmus.gateway.identity.callers import Caller


def reads_runs(viewer: Caller) -> bool:
    return viewer.role != "finance"


def reads_spend(viewer: Caller) -> bool:
    return viewer.role != "auditor"


def reads_run(viewer: Caller, owner: str, agent: str) -> bool:
    """Whether `viewer` may read a run that the caller `owner` started with `agent`."""
    return reads_runs(viewer) and viewer.in_scope(agent) and (viewer.reads_all_runs or viewer.name == owner)
