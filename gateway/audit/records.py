"""What the audit trail is made of. A record never holds the text of a message."""

import re
from decimal import Decimal
from typing import Literal, Protocol

from msgspec import Struct, field

from isthmus.gateway.agents.card import Card
from isthmus.gateway.clock import now
from isthmus.gateway.json import Json
from isthmus.gateway.money import from_usd
from isthmus.gateway.policy.resolution import Effective
from isthmus.gateway.tasks.task import Task

RecordKind = Literal[
    "started",
    "paused",
    "call_failed",
    "answered",
    "decided",
    "recovered",
    "charged",
    "sold",
    "flagged",
    "ended",
    "refused",
    "connected",
    "disconnected",
    "token_created",
    "signed_in",
    "revoked",
    "budget_warning",
    "remote_down",
    "config_broken",
    "config_mended",
    "key_rotated",
    "key_withdrawn",
    "lodged",
    "registered",
    "forgotten",
    "pruned",
]
_BUDGET = re.compile(
    r"the budget of \$(?P<limit>[\d,]+\.\d+) an? (?P<period>hour|day|month) for (?P<whose>.{1,500}?) "
    r"\((?P<source>policies/.{1,500}?)\), which starts again at (?P<resets_at>[\d:T-]+Z)"
)
"""How the meter names the budget that stopped a task. Those above that task pass its words on."""


class Record(Struct, frozen=True, omit_defaults=True):
    """One entry of the audit trail."""

    kind: RecordKind
    caller: str | None = None
    agent: str | None = None
    task_id: str | None = None
    root_id: str | None = None
    detail: dict[str, Json] = {}
    at: int = field(default_factory=now)


def about(task: Task, kind: RecordKind, **detail: Json) -> Record:
    return Record(kind, task.caller.name, task.agent, task.id, task.root_id, detail)


def refused(caller: str, agent: str, why: str, via: str) -> Record:
    """`agent` is as the caller typed it."""
    return Record("refused", caller, agent[:100].encode("unicode_escape").decode(), detail={"why": why, "via": via})


def starting(task: Task, card: Card, policy: Effective, **detail: Json) -> Record:
    return about(task, "started", owner=card.owner, card=card.digest, policies=policy.policies, **detail)


def ending(task: Task, **detail: Json) -> Record:
    if task.usage.presumed or task.usage.unmetered:
        detail |= {"presumed": task.usage.presumed, "unmetered": task.usage.unmetered}
    if task.status.stop_reason == "budget" and task.status.message:
        detail |= _budget_in(task.status.message.text)
    return about(
        task,
        "ended",
        state=task.state.value,
        stop_reason=task.status.stop_reason,
        cost=task.usage.cost,
        elapsed_ms=task.updated_at - task.created_at,
        **detail,
    )


def _budget_in(reason: str) -> dict[str, Json]:
    if (named := _BUDGET.search(reason)) is None:
        return {}
    return {"budget": named.groupdict() | {"limit": from_usd(Decimal(named["limit"].replace(",", "")))}}


class Trail(Protocol):
    """Where audit records are stored."""

    async def append(self, records: list[Record]) -> None:
        """Stores records that belong to no change of a task."""
