"""Which audit records are news to a target. What has one cause, or is seen by every replica, is told once."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from isthmus.adapters.notify.memory import Memory
from isthmus.gateway.agents.card import Roster
from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.audit.chain import Sealed
from isthmus.gateway.audit.records import Record
from isthmus.gateway.clock import DAY, HOUR, MINUTE
from isthmus.gateway.config.notify import EventType, NotifyTarget
from isthmus.gateway.hashing import short_hash
from isthmus.gateway.json import Json
from isthmus.gateway.money import usd
from isthmus.gateway.names import card_of
from isthmus.gateway.storage.notices import Notice

log = logging.getLogger(__name__)

OUTAGES_AN_HOUR = 3
"""How often one remote is reported, if it keeps coming back and going down."""
FOR_PEOPLE, PEOPLES_WINDOW = 5, 10 * MINUTE
"""How many failures or blocks of one agent people are sent, and in how long."""
_PERIODS = {"hour": HOUR, "day": DAY, "month": 31 * DAY}
_BAD_REQUESTS = (400, 413, 422)
"""The statuses with which a model's API turns one call away, and stays up for others."""
_record = msgspec.json.Decoder(Record).decode


class _Event(NamedTuple):
    """What a notice is made from."""

    type: EventType
    path: str
    data: dict[str, Json]


def sift(
    target: NotifyTarget, catalog: Catalog, for_people: bool, records: Sequence[Sealed], remembered: bytes
) -> tuple[list[Notice], bytes]:
    """With its first three arguments given, this is a `Sift`."""
    memory, notices = Memory(remembered), []
    reader = _Reader(catalog, memory)
    for sealed in records:
        try:
            record = _record(sealed.body)
            memory.time = record.at
            events = list(reader.events(record))
        except (msgspec.DecodeError, KeyError, TypeError):
            # If it were read again and again, the target would never hear of anything after it.
            log.error("Audit record %d cannot be read. Run `isthmus audit verify`.", sealed.link.position)
            continue
        for event in events:
            if target.wants(event.type) and (not for_people or _bearable(event, memory)):
                notice_id = f"msg_{short_hash(f'{sealed.link.hash} {event.type}', 32)}"
                notices.append(Notice(id=notice_id, type=event.type, at=record.at, path=event.path, data=event.data))
    return notices, memory.stored()


def _bearable(event: _Event, memory: Memory) -> bool:
    """The last one that passes is marked, so that its readers know that they will not hear of the next."""
    if event.type not in ("run.failed", "guard.blocked"):
        return True
    count = memory.count(event.type, card_of(event.data["agent"]), within=PEOPLES_WINDOW)
    if count == FOR_PEOPLE:
        event.data["last"] = True
    return count <= FOR_PEOPLE


def _of_run(kind: EventType, record: Record, path: str | None = None, **data: Json) -> _Event:
    run = {"task_id": record.root_id, "agent": record.agent, "caller": record.caller}
    return _Event(kind, path or f"/console/runs/{record.root_id}", run | data)


def _of_budget(kind: EventType, record: Record, budget: dict[str, Json], **data: Json) -> _Event:
    named = {key: budget.get(key) for key in ("whose", "period", "source")}
    limit = usd(budget["limit"]) if "limit" in budget else None
    return _of_run(kind, record, "/console/spend", **named, limit_usd=limit, **data)


class _Reader:
    """Follows the trail, record by record."""

    def __init__(self, catalog: Catalog, memory: Memory) -> None:
        self._roster = Roster(catalog.cards, ())
        self._memory = memory

    def events(self, record: Record) -> Iterator[_Event]:
        detail, memory = record.detail, self._memory
        match record.kind:
            case "paused" if approval := detail.get("approval"):
                yield _of_run("approval.waiting", record, f"/console/approvals/{approval}", approval_id=approval)
            case "decided" if approval := detail.get("approval"):
                decision = {"agent": detail["call"], "approved": detail["approved"], "by": detail["by"]}
                yield _of_run("approval.decided", record, approval_id=approval, **decision)
            case "budget_warning":
                yield _of_budget("budget.warning", record, detail, spent_usd=usd(detail["spent"]))
            case "flagged" if detail["action"] == "block":
                yield _of_run("guard.blocked", record, **{key: detail[key] for key in ("guard", "rule", "where")})
            case "remote_down":
                yield from self._down(card_of(record.agent or ""), detail["cause"])
            case "call_failed" if detail["status"] not in _BAD_REQUESTS:
                memory.mark("call failed", record.task_id, lasting=5 * MINUTE)
            case "charged" if not detail.get("presumed"):
                memory.clear("call failed", record.task_id)
            case "ended":
                yield from self._ended(record)
            case "config_broken" if memory.count("broken", detail["places"], within=10 * MINUTE) == 1:
                yield _Event("config.broken", "/console/agents", {"places": detail["places"]})
            case "config_mended":
                memory.clear("broken", detail["places"])

    def _ended(self, record: Record) -> Iterator[_Event]:
        detail, memory, card = record.detail, self._memory, card_of(record.agent or "")
        state, reason = detail["state"], detail["stop_reason"]
        if state == "completed":
            memory.clear("down", card)
            memory.clear("told down", card)
        elif reason == "error" and memory.has("call failed", record.task_id):
            yield from self._down(card, "Calls to its model's API fail.")
        memory.clear("call failed", record.task_id)
        if reason == "budget":
            yield from self._spent(record, detail.get("budget", {}))
        # A run that could not even start is `rejected`, though nobody turned it down.
        failed = state == "failed" or (state == "rejected" and reason == "error")
        if failed and record.task_id == record.root_id and self._first_of_its_cause(record):
            yield _of_run("run.failed", record, state=state, stop_reason=reason, cost_usd=usd(detail["cost"]))

    def _down(self, card: str, cause: str) -> Iterator[_Event]:
        """An outage lasts until a call succeeds, or until none has failed for an hour."""
        memory = self._memory
        memory.mark("down", card, lasting=HOUR)
        if not memory.has("told down", card):
            if memory.count("outages", card, within=HOUR) > OUTAGES_AN_HOUR:
                return
            yield _Event("remote.down", f"/console/agents/{card}", {"agent": card, "cause": cause})
        memory.mark("told down", card, lasting=HOUR)

    def _spent(self, record: Record, budget: dict[str, Json]) -> Iterator[_Event]:
        """A budget is described with the end of its period, so the next period's is another one."""
        if not self._memory.has("spent", budget):
            self._memory.mark("spent", budget, lasting=_PERIODS[budget.get("period", "hour")])
            yield _of_budget("budget.spent", record, budget, resets_at=budget.get("resets_at"))

    def _first_of_its_cause(self, record: Record) -> bool:
        """Of the runs that one spent budget or one outage fails, the first in an hour stands for the rest."""
        cause: Json = None
        if record.detail["stop_reason"] == "budget":
            cause = record.detail.get("budget")
        elif record.detail["stop_reason"] == "error":
            cause = next((card for card in self._needed(record.agent or "") if self._memory.has("down", card)), None)
        return cause is None or self._memory.count("failed", cause, within=HOUR) == 1

    def _needed(self, agent: str) -> list[str]:
        return sorted(set(map(card_of, self._roster.reach([agent]))))
