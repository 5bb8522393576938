"""A task on the home itself."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from isthmus.following.link import ACCOUNT_SECONDS, OnProgress, Snapshot
from isthmus.gateway.errors import NotCancelable, Unavailable
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.identity.callers import LOCAL, Caller
from isthmus.gateway.service.tasks import Request
from isthmus.gateway.storage.tasks import Preempted
from isthmus.gateway.tasks.events import Status
from isthmus.gateway.tasks.parts import Message, Part
from isthmus.gateway.tasks.task import TaskView

FIRST_REFUSAL = 1.5
"""Seconds in which a running gateway may take a run before this process does."""


class LocalLink:
    """The `Link` to a gateway in this process."""

    def __init__(self, gateway: Gateway, caller: Caller, request: Request) -> None:
        """`request` is all but the message."""
        self._gateway = gateway
        self._caller = caller
        self._request = request
        # The link of `local` is served by this process.
        self.waits_for_accounts = caller.name == LOCAL and gateway.scheduler.works

    async def send(self, parts: tuple[Part, ...], on_progress: OnProgress) -> Snapshot:
        view = await self._gateway.tasks.send(self._caller, replace(self._request, message=Message("user", parts)))
        self._request = replace(self._request, task_id=view.task.id)
        if not self._gateway.scheduler.works:
            await adopt_if_left(self._gateway, view)
        return await follow(self._gateway, view, on_progress)

    async def follow_pause(self, on_progress: OnProgress) -> Snapshot:
        view = await self._gateway.tasks.get(self._caller, self._request.task_id or "")
        paused = view.task.status
        with self._gateway.tasks.watch(view) as watch:
            while paused.waiting and paused.waiting.account and view.task.status is paused:
                if not await watch.next(ACCOUNT_SECONDS):
                    break
        return await follow(self._gateway, view, on_progress)

    async def cancel(self) -> Snapshot | None:
        if (task_id := self._request.task_id) is None:
            return None
        with suppress(NotCancelable):
            await self._gateway.tasks.cancel(self._caller, task_id, by=self._request.by)
        return Snapshot.of(await self._gateway.tasks.get(self._caller, task_id))


async def follow(gateway: Gateway, view: TaskView, on_progress: OnProgress) -> Snapshot:
    with gateway.tasks.watch(view) as watch:
        while view.task.state.running:
            for entry in await watch.next():
                if isinstance(status := entry.event, Status) and status.state.running and status.message:
                    on_progress(status.message, status.usage.shown())
    return Snapshot.of(view)


async def adopt_if_left(gateway: Gateway, view: TaskView) -> bool:
    """Carries on a run here, unless a running gateway does. That comes first, since it has the right environment."""
    root = view.task
    clock = asyncio.get_running_loop().time
    deadline = clock() + FIRST_REFUSAL
    while clock() < deadline:
        run_state = (await gateway.services.store.run_states([root.id])).get(root.id)
        if run_state is None or run_state.ownership.owner or run_state.ownership.paused:
            return False
        await asyncio.sleep(0.05)
    if lack := gateway.scheduler.lacks(root.agent):
        raise Unavailable(f"That is stored, and the run goes on when a gateway that can run it is started. {lack}")

    def take(preempted: Preempted) -> bool:
        preempted.change.ownership = gateway.scheduler.ownership()
        return preempted.run_state == run_state

    return await gateway.scheduler.preempt(root.id, take) is not None
