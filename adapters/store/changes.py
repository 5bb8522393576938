"""Turning a `Change` into the statements that store it."""

from __future__ import annotations

import asyncio

import msgspec

from isthmus.adapters.store import ledger
from isthmus.adapters.store.audit import put_records
from isthmus.adapters.store.database import LARGE, Bulk, Transaction
from isthmus.gateway.json import encode_aside
from isthmus.gateway.storage.tasks import Change, Key
from isthmus.gateway.tasks.events import Step
from isthmus.gateway.tasks.states import State

_encode = msgspec.json.encode

_PUT_TASK = Bulk.insert(
    "tasks",
    "text text text text text text bigint bigint bytea",
    "ON CONFLICT (id) DO UPDATE"
    " SET state = excluded.state, updated_at = excluded.updated_at, seq = excluded.seq, body = excluded.body",
)
_PUT_EVENT = Bulk.insert("events", "text bigint bigint bigint bytea")
_PUT_UNMETERED = Bulk.insert("unmetered", "text bigint text text", "ON CONFLICT DO NOTHING")
_PUT_KEY = Bulk.insert(
    "task_keys",
    "text text bigint",
    "ON CONFLICT (digest) DO UPDATE SET task_id = excluded.task_id, expires_at = excluded.expires_at",
)
_QUEUE_FOR_SEARCH = Bulk.insert("search_queue", "text bigint", "ON CONFLICT DO NOTHING")
_END_RUN = Bulk.of("DELETE FROM runs WHERE root_id = $1")
_WAKE_WEBHOOKS = Bulk.of("UPDATE webhooks SET due_at = 0 WHERE task_id = $1 AND due_at IS NULL")


def put_keys(transaction: Transaction, root_id: str, keys: list[Key]) -> None:
    for key in keys:
        transaction.put(_PUT_KEY, key.digest, root_id, key.expires_at)


async def encode_entries(change: Change) -> list[bytes]:
    """Its entries, encoded before the write so that their size is known and no lock is held meanwhile."""
    bodies = []
    for _, entry in change.entries:
        bodies.append(await encode_aside(entry.event))
        if len(bodies[-1]) > LARGE:
            await asyncio.sleep(0)
    return bodies


def put_rows(transaction: Transaction, root_id: str, change: Change, bodies: list[bytes]) -> None:
    for task in change.tasks.values():
        transaction.put(
            _PUT_TASK,
            *(task.id, task.parent_id and root_id, task.caller.name, task.card_name, task.context_id),
            *(task.state.value, task.updated_at, task.seq, _encode(task)),
        )
        if task.unmetered and task.state.finished and task.state is not State.REJECTED:
            transaction.put(_PUT_UNMETERED, task.id, task.updated_at, task.caller.name, task.agent)
    for (task_id, entry), body in zip(change.entries, bodies, strict=True):
        transaction.put(_PUT_EVENT, task_id, entry.seq, entry.at, int(type(entry.event) is Step), body)
    put_keys(transaction, root_id, change.keys)
    put_records(transaction, change.records)


async def apply(transaction: Transaction, root_id: str, change: Change, bodies: list[bytes]) -> bool:
    """Stores a change to a run that exists. False if that was the end of the run."""
    put_rows(transaction, root_id, change, bodies)
    if change.settled or change.narrowed:
        await ledger.settle(transaction, root_id, change.settled, change.narrowed)
    if change.heard:
        transaction.put("DELETE FROM inbox WHERE root_id = $1 AND id = ANY($2)", root_id, change.heard)
    if root := change.tasks.get(root_id):
        transaction.put(_WAKE_WEBHOOKS, root_id)
        if not root.state.running:
            transaction.put(_QUEUE_FOR_SEARCH, root_id, root.seq)
        if root.state.finished:
            transaction.put(_END_RUN, root_id)
            return False
    if ownership := change.ownership:
        transaction.put(
            "UPDATE runs SET fence = fence + 1, commits = 0, owner = $2, due_at = $3, paused = $4, approval_id = $5,"
            " attempts = $6, offered_to = $7 WHERE root_id = $1",
            *(root_id, ownership.owner, ownership.due_at, int(ownership.paused), ownership.approval_id),
            *(ownership.attempts, ownership.offered_to),
        )
    return True
