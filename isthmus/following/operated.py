"""Anybody's task on a running gateway, reached as its operator."""

from __future__ import annotations

import asyncio

import msgspec

from isthmus.adapters.operations.client import Client
from isthmus.adapters.operations.tasks import Cancel, Reply, ShowTask
from isthmus.following.link import OnProgress, Snapshot
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import Artifact, Part
from isthmus.gateway.tasks.states import State

_METADATA = ("usage", "stop_reason", "waiting_for", "approval_id")
LONGEST_PAUSE = 2.0


def snapshot_of(shown: dict[str, Json]) -> Snapshot:
    """From the answer to `ShowTask`."""
    artifacts = msgspec.convert(shown["artifacts"], list[Artifact])
    metadata = {key: shown[key] for key in _METADATA if key in shown}
    return Snapshot(shown["task_id"], shown["context_id"], State(shown["state"]), shown["note"], artifacts, metadata)


class OperatedLink:
    """The `Link` that answers a task which exists already. It polls, and so shows no progress."""

    waits_for_accounts = False

    def __init__(self, client: Client, task_id: str) -> None:
        self._client = client
        self._task_id = task_id

    async def send(self, parts: tuple[Part, ...], on_progress: OnProgress) -> Snapshot:
        self._task_id = (await self._client.ask(Reply(id=self._task_id, parts=parts)))["task_id"]
        return await self.follow_pause(on_progress)

    async def follow_pause(self, on_progress: OnProgress) -> Snapshot:
        pause = 0.1
        while (snapshot := await self._snapshot()).state.running:
            await asyncio.sleep(pause)
            pause = min(pause * 2, LONGEST_PAUSE)
        return snapshot

    async def cancel(self) -> Snapshot | None:
        await self._client.ask(Cancel(id=self._task_id))
        return await self._snapshot()

    async def _snapshot(self) -> Snapshot:
        return snapshot_of(await self._client.ask(ShowTask(id=self._task_id)))
