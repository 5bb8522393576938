"""Making the receipt of a finished run."""

from __future__ import annotations

import hashlib
import secrets
from collections.abc import Awaitable, Callable, Mapping

import msgspec
from msgspec.structs import asdict

from isthmus.gateway.agents.sales import COLLECTING, SALE, SETTLED, Sale, Settlement
from isthmus.gateway.agents.secrets import held_secrets
from isthmus.gateway.clock import iso, now
from isthmus.gateway.errors import Forbidden, Invalid, Unknown, UnknownTask, WrongState
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.guard.redaction import Redactor
from isthmus.gateway.identity.callers import LOCAL, Caller
from isthmus.gateway.identity.signatures import keys_in
from isthmus.gateway.identity.signing import SigningKeys
from isthmus.gateway.json import Json
from isthmus.gateway.money import DOLLAR, usd
from isthmus.gateway.offload import offload
from isthmus.gateway.policy.ledger import Charge
from isthmus.gateway.receipts.disclosure import Disclosure
from isthmus.gateway.receipts.document import FORMAT, Receipt, signed, verify
from isthmus.gateway.service.review import Decided, Review
from isthmus.gateway.tasks.events import Approval, Status, Usage
from isthmus.gateway.tasks.task import Task, TaskView


class Receipts:
    """Issues receipts. They are made on request from what is stored, and are not stored themselves."""

    def __init__(
        self, gateway: Gateway, review: Review, keys: SigningKeys, salt_key: Callable[[], Awaitable[bytes]]
    ) -> None:
        self._gateway = gateway
        self._store = gateway.services.store
        self._review = review
        self._keys = keys
        self._salt_key = salt_key

    async def create(
        self,
        viewer: Caller,
        task_id: str,
        *,
        agent: str | None = None,
        for_caller: bool = False,
        with_secrets: bool = False,
    ) -> Receipt:
        """It shows what `viewer` may read, or with `for_caller` only what the run's caller may.

        With `agent`, `task_id` may be the id that an A2A 0.1 client chose for its task with that agent.
        """
        if with_secrets and not (viewer.admin and viewer.name == LOCAL):
            raise Forbidden("Secrets are shown only to a command that is run on the home itself, without --url.")
        if with_secrets and for_caller:
            raise Invalid("A receipt for the caller shows no secrets. Leave out --with-secrets or --for-caller.")
        redactor = None if with_secrets else Redactor(held_secrets(self._gateway.catalog))
        try:
            root = await self._finished_root(viewer, task_id, agent)
            disclosure = Disclosure(await self._salt_key(), redactor, viewer.reads_all_runs and not for_caller)
            receipt = await self._unsigned(viewer, root, disclosure)
        except UnknownTask as unknown:
            raise Unknown(f"{unknown} A run that has been pruned or forgotten has no receipt.") from None
        return await offload(receipt, signed, receipt, await self._keys.current())

    async def check(self, receipt: Receipt) -> None:
        """Raises `Unverified` unless it is one of ours."""
        await offload(receipt, verify, receipt, keys_in(await self._keys.published()))

    async def lodged(self, receipt: Receipt, reference: dict[str, Json]) -> Receipt:
        """The receipt with `reference` as its `lodging`, signed again. Raises `Unverified` unless it is one of ours."""
        await self.check(receipt)
        return await offload(receipt, signed, receipt | {"lodging": reference}, await self._keys.current())

    async def _finished_root(self, viewer: Caller, task_id: str, agent: str | None) -> Task:
        if agent is not None:
            task_id = (await self._gateway.tasks.task(viewer, task_id, agent)).id
        task = (await self._gateway.oversight.run(viewer, task_id)).task
        if task.parent_id:
            raise Invalid(f'Task "{task.id}" is a step of a run. Ask for the receipt of the run, "{task.root_id}".')
        if not task.state.finished:
            raise WrongState(f'Task "{task.id}" has no receipt until it ends, and it is {task.state}.')
        return task

    async def _unsigned(self, viewer: Caller, root: Task, disclosure: Disclosure) -> Receipt:
        tasks = await self._tasks(root, disclosure)
        approvals = await self._approvals(root, disclosure)
        sale = _sale(await self._store.steps(root.id))
        # This comes last, and raises if the run is gone: part of a run must never be signed as the whole.
        charges = await self._gateway.oversight.charges(viewer, root.id)
        return {
            "format": FORMAT,
            "gateway": self._gateway.settings.public_url,
            "issued_at": iso(now()),
            "task_id": root.id,
            "context_id": root.context_id,
            "agent": root.agent,
            "caller": root.caller.name,
            "state": root.state.value,
            "usage": _usage(root.usage),
            "tasks": tasks,
            "charges": [_charge(charge, disclosure) for charge in charges],
            "sale": sale,
            "approvals": approvals,
            "salt": secrets.token_hex(32),
            "lodging": None,
        }

    async def _tasks(self, root: Task, disclosure: Disclosure) -> list[Json]:
        tasks = [root, *await self._store.children(root.id)]
        cards = {digest: await self._card_hash(digest) for digest in {task.card for task in tasks}}
        shown = []
        async for views in self._gateway.tasks.views(tasks):
            for view in views:
                transcript = await offload(_content(view), disclosure.transcript, view)
                shown.append(_task(view.task, cards[view.task.card]) | {"transcript": transcript})
        return shown

    async def _card_hash(self, digest: str) -> str | None:
        stored = await self._store.card(digest)
        return hashlib.sha256(stored).hexdigest() if stored else None

    async def _approvals(self, root: Task, disclosure: Disclosure) -> list[Json]:
        asked: dict[str, tuple[Approval, str, int]] = {}
        for entry in await self._store.entries(root.id, 0, root.seq):
            if isinstance(entry.event, Status) and (waiting := entry.event.waiting) and waiting.approval:
                asked.setdefault(waiting.approval.id, (waiting.approval, waiting.task_id, entry.at))
        decided = {each.approval_id: each for each in await self._review.decided_in(root)} if asked else {}
        return [
            {
                "id": approval.id,
                "subject": approval.subject,
                "limit": approval.limit,
                "agent": approval.agent,
                "task_id": task_id,
                "asked_at": iso(at),
                "request": await offload(approval, disclosure.request, approval),
                "decision": _decision(decided[approval.id], approval, disclosure) if approval.id in decided else None,
            }
            for approval, task_id, at in asked.values()
        ]


def _content(view: TaskView) -> object:
    return view.history, view.artifacts, view.task.status.message


def _task(task: Task, card_hash: str | None) -> dict[str, Json]:
    return {
        "task_id": task.id,
        "parent_id": task.parent_id,
        "agent": task.agent,
        "card": {"digest": task.card, "sha256": card_hash},
        "state": task.state.value,
        "stop_reason": task.status.stop_reason,
        "started_at": iso(task.created_at),
        "ended_at": iso(task.updated_at),
        "usage": _usage(task.usage),
    }


def _usage(usage: Usage) -> dict[str, Json]:
    return usage.shown() | {"cost_usd": _usd(usage.cost), "presumed_usd": _usd(usage.presumed)}


def _charge(charge: Charge, disclosure: Disclosure) -> dict[str, Json]:
    """Every field of the ledger's, but for the payer, whose groups and budgets are the operator's own business."""
    return {name: value for name, value in asdict(charge).items() if name not in ("payer", "tasks", "amount")} | {
        "at": iso(charge.at),
        "task_id": charge.tasks[-1],
        "agent": charge.payer.path[-1],
        "model": charge.model or None,
        "cost_usd": _usd(charge.amount),
        # It leads to the operator's wallet, and so to all that they have ever paid, and to whom.
        "transaction": charge.transaction if disclosure.steps else None,
    }


def _sale(steps: Mapping[str, Json]) -> dict[str, Json] | None:
    """The signed payment is left out, since whoever holds one that was not collected can cash it."""
    if SALE not in steps:
        return None
    shown = msgspec.convert(steps[SALE], Sale).detail
    settled = msgspec.convert(steps.get(SETTLED), Settlement | None)
    doubted = "unknown" if steps.get(COLLECTING) else "uncollected"
    return {
        "price_usd": _usd(shown.pop("price")),
        **shown,
        "outcome": "paid" if settled and settled.outcome == "paid" else doubted,
        "transaction": settled.transaction if settled else None,
    }


def _decision(decided: Decided, approval: Approval, disclosure: Disclosure) -> dict[str, Json]:
    decision = decided.decision
    note = disclosure.redactor.json(decision.note)[0] if disclosure.redactor else decision.note
    shown = {"approved": decision.approved, "by": decision.by, "note": note, "at": iso(decided.at)}
    if approval.limit == "cost":
        return shown | {"granted_usd": _usd(decision.grant)}
    unit = "milliseconds" if approval.limit == "seconds" else approval.limit
    return shown | {f"granted_{unit}": decision.grant} if unit else shown


def _usd(amount: int) -> float:
    """A whole amount has no `.0`, which some formatters would take off."""
    return usd(amount) if amount % DOLLAR else amount // DOLLAR
