"""A task on a running gateway, reached over A2A."""

from __future__ import annotations

import asyncio
import os
import re
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import quote

from isthmus.adapters.a2a.wire.calling import Interface, http_request
from isthmus.adapters.a2a.wire.replies import RemoteError, Replies, Update
from isthmus.adapters.a2a.wire.requests import Cancel, Get, Send, Subscribe
from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.following.link import ACCOUNT_SECONDS, OnProgress, Snapshot
from isthmus.gateway.errors import Invalid, Unavailable
from isthmus.gateway.service.tasks import Request
from isthmus.gateway.tasks.parts import Message, Part
from isthmus.gateway.tasks.states import State

MOST_BYTES = 2**30
DEEPEST = 200
RETRIES = 30
"""One a second, which outlasts a restart."""


def gateway_address(endpoint: str) -> str:
    """`endpoint` ends in `/mcp`, and may have been copied from an Agent Card."""
    return re.sub(r"(/a2a/[^/]+)?/mcp$", "", endpoint)


def own_token() -> str:
    if not (token := os.environ.get("ISTHMUS_TOKEN", "").strip()):
        raise Invalid("--url needs a token in ISTHMUS_TOKEN. `isthmus token create NAME` on the gateway makes one.")
    if not (token.isascii() and token.isprintable()):
        raise Invalid("ISTHMUS_TOKEN holds more than a token. Set it to the token alone.")
    return token


class RemoteLink:
    """The `Link` to a gateway at a URL."""

    def __init__(self, outbound: Outbound, url: str, token: str, request: Request) -> None:
        base = gateway_address(url)
        agent = request.agent or ""
        # Only a whole card has an endpoint. One of its tools is named as the skill, at the gateway's root.
        self._skill = agent if "." in agent else None
        path = "/" if self._skill else f"/a2a/{quote(agent, safe='')}/"
        self._interface = Interface(base + path, "JSONRPC", "1.0")
        self._outbound = outbound
        self._token = token
        self._request = request
        self._task_id = request.task_id
        self.waits_for_accounts = sys.stdin.isatty()

    @classmethod
    @asynccontextmanager
    async def open(cls, url: str, request: Request) -> AsyncIterator[RemoteLink]:
        token, outbound = own_token(), Outbound()
        try:
            yield cls(outbound, url, token, request)
        except HttpError as error:
            raise (Invalid if error.permanent else Unavailable)(str(error)) from error
        except RemoteError as error:
            raise (Unavailable if error.status == 429 or error.status >= 500 else Invalid)(str(error)) from error
        finally:
            await outbound.close()

    async def send(self, parts: tuple[Part, ...], on_progress: OnProgress) -> Snapshot:
        options = {"max_cost_usd": self._request.max_cost_usd, "skill": self._skill}
        metadata = {key: value for key, value in options.items() if value is not None} or None
        send = Send(Message("user", parts), True, self._task_id, context_id=self._request.context_id, metadata=metadata)
        return await self._follow(send, on_progress)

    async def follow_pause(self, on_progress: OnProgress) -> Snapshot:
        paused = await self._snapshot()
        for _ in range(ACCOUNT_SECONDS):
            if paused.metadata.get("waiting_for") != "account" or await self._snapshot() != paused:
                return await self._follow(Subscribe(paused.task_id), on_progress)
            await asyncio.sleep(1)
        return paused

    async def _follow(self, following: Send | Subscribe, on_progress: OnProgress) -> Snapshot:
        failures = 0
        while True:
            try:
                async for update in self._ask(following):
                    self._task_id, failures = update.task_id or self._task_id, 0
                    assert self._task_id is not None
                    following = Subscribe(self._task_id)
                    if update.state is State.WORKING and update.message:
                        on_progress(update.message, (update.metadata or {}).get("usage"))
                    if update.final:
                        break
            except (HttpError, RemoteError):
                if isinstance(following, Send):
                    raise
            # The stream may have broken rather than ended, and the task goes on all the same.
            try:
                if not (snapshot := await self._snapshot()).state.running:
                    return snapshot
            except (HttpError, RemoteError) as error:
                if (failures := failures + 1) > RETRIES:
                    raise Unavailable(f"Lost touch with task {self._task_id}, which goes on. {error}") from error
            await asyncio.sleep(1)

    async def cancel(self) -> Snapshot | None:
        if self._task_id is None:
            return None
        with suppress(RemoteError):
            _ = [update async for update in self._ask(Cancel(self._task_id))]
        return await self._snapshot()

    async def _snapshot(self) -> Snapshot:
        if self._task_id is None:
            raise Invalid("The server answered, but not as Isthmus does. Check --url.")
        [task] = [update async for update in self._ask(Get(self._task_id, history_length=0))]
        note, artifacts = task.message.text if task.message else "", [each.artifact for each in task.outputs]
        return Snapshot(
            self._task_id, task.context_id or "", task.state or State.WORKING, note, artifacts, task.metadata or {}
        )

    async def _ask(self, what: Send | Get | Cancel | Subscribe) -> AsyncIterator[Update]:
        method, url, headers, body = http_request(self._interface, what)
        headers["Authorization"] = f"Bearer {self._token}"
        replies = Replies("1.0", DEEPEST)
        async with self._outbound.request(method, url, headers, body, guarded=False, max_bytes=MOST_BYTES) as response:
            if response.media_type == "text/event-stream":
                async for event in response.events():
                    yield replies.read(event.data)
            else:
                yield replies.read(await response.read(), response.status)
