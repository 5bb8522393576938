"""What a view is told of a task. All text comes from the root's own log, which any protocol gives its caller."""

from __future__ import annotations

import asyncio
import os
import shlex
import subprocess
import sys
from copy import copy
from urllib.parse import quote

from isthmus.adapters.http.site import base_url
from isthmus.adapters.mcp.server.exchange import Exchange
from isthmus.adapters.mcp.server.outputs import clip
from isthmus.adapters.mcp.server.questions import own_schema
from isthmus.adapters.mcp.server.results import Result
from isthmus.adapters.mcp.server.view.items import outcome_of, page_of
from isthmus.gateway.errors import Invalid
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.kinds.conversation.card import ConversationCard
from isthmus.gateway.money import dollars
from isthmus.gateway.offload import offload
from isthmus.gateway.tasks.events import Approval, Entry, Status
from isthmus.gateway.tasks.parts import data_of, digest
from isthmus.gateway.tasks.task import Task, TaskView

_MOST_ENTRIES = 500
_NOTE_BYTES = 2_000
_LOOK_SECONDS = 1.0
"""A member's start and a child's cost are not in the root's log, so nothing wakes a wait for them."""


class Updates:
    """Answers a view's polls."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._store = gateway.services.store

    async def next(self, exchange: Exchange, task_id: str, after: int, seen: str | None, seconds: float) -> Result:
        """A page of the log past `after`, and how the task stands. It waits while both are as the view has `seen`."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + seconds
        while True:
            task = await self._gateway.tasks.task(exchange.caller, task_id)
            if not 0 <= after <= task.seq:
                raise Invalid(f'"after" must be from 0 to {task.seq}.')
            standing = await self._standing(exchange, task)
            mark, left = digest(standing), deadline - clock()
            if after < task.seq or mark != seen or task.state.finished or left <= 0:
                return await self._page(task, after) | {"task": standing, "seen": mark}
            with self._gateway.tasks.watch(TaskView(copy(task))) as watch:
                await watch.next(min(left, _LOOK_SECONDS) if task.state.running else left)

    async def _page(self, task: Task, after: int) -> Result:
        through = min(task.seq, after + _MOST_ENTRIES)
        entries = await self._store.entries(task.id, after, through)
        items, last = await offload(entries, page_of, task, entries, self._gateway.oversight.shown)
        through = last or through
        page: Result = {"items": items, "after": through, "more": through < task.seq}
        # Working it out reads every step of the task.
        if not after or any(map(_is_milestone, entries)):
            cap, _ = await self._gateway.oversight.cap(task)
            page["cap"] = {"amount": cap, "written": dollars(cap)}
        if task.state.finished and through == task.seq:
            [view] = await self._store.views([task])
            page["outcome"] = await offload(view.parts, outcome_of, view)
        return page

    async def _standing(self, exchange: Exchange, task: Task) -> Result:
        card, status = self._gateway.catalog.card(task.agent), task.status
        note = status.message.text if status.message and not status.is_turn and not task.state.paused else ""
        standing: Result = {
            "agent": task.agent,
            "state": task.state.value,
            "stop_reason": status.stop_reason,
            "note": clip(note, _NOTE_BYTES),
            "cost": {"amount": task.usage.cost, "written": dollars(task.usage.cost), "caveats": task.usage.caveats},
            "listens": card is not None and card.listens,
            "speakers": [],
        }
        if task.state.running and isinstance(card, ConversationCard):
            standing["speakers"] = await self._speakers(task, card)
        if waiting := status.waiting:
            if waiting.approval:
                standing["approval"] = self._approval(exchange, waiting.approval)
            elif waiting.account and status.message:
                standing["account"] = {"card": waiting.account, "url": data_of(status.message.parts)["url"]}
            else:
                standing["question"] = {"id": task.question_id, "schema": own_schema(TaskView(task))}
        return standing

    async def _speakers(self, task: Task, card: ConversationCard) -> list[str]:
        """Only those whose turns will name them anyway: no screen, judge or tool."""
        children = await self._store.children(task.id)
        working = {child.agent for child in children if child.parent_id == task.id and child.state.running}
        return [name for name in dict.fromkeys((*card.members, card.aggregator)) if name and name in working]

    def _approval(self, exchange: Exchange, approval: Approval) -> Result:
        """Without its parts, which may be a result that is not signed off."""
        request, settings = exchange.context.request, self._gateway.settings
        console = settings.public_url if request is None else base_url(request, settings)
        shown: Result = {"id": approval.id, "reason": approval.reason, "approvers": approval.approvers}
        if console:
            return shown | {"url": f"{console}/console/approvals/{quote(approval.id, safe='')}"}
        # A bundle puts no `isthmus` on the PATH, and nor does a virtual environment that is not active.
        home = os.path.abspath(self._gateway.home.path)
        words = [sys.executable, "-P", "-m", "isthmus", "approvals", "approve", approval.id, "--home", home]
        return shown | {"command": subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)}


def _is_milestone(entry: Entry) -> bool:
    """Any change of status but a report of progress."""
    event = entry.event
    return isinstance(event, Status) and (event.is_turn or event.message is None or not event.state.running)
