"""MCP on stdio, passed to a running gateway message by message, so that nothing of either revision is lost."""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress

import msgspec

from isthmus.adapters.mcp.server.pipes import Pipes
from isthmus.adapters.mcp.server.relay_client import Frame, RelayClient, Undelivered, params_of, revision_of
from isthmus.gateway.background import BackgroundTasks
from isthmus.gateway.errors import Invalid
from isthmus.gateway.json import Json, loads
from isthmus.gateway.tasks.parts import json_text

log = logging.getLogger(__name__)

_PARSE_ERROR, _INVALID_REQUEST, _INTERNAL_ERROR = -32700, -32600, -32603
_TOOLS_CHANGED = "notifications/tools/list_changed"
_RECONNECT_SECONDS = 1
_DEEPEST = 500
"""Far past the gateway's own limit, which gives the better error."""


class Relay:
    """Copies messages between a client's pipes and a gateway."""

    def __init__(self, client: RelayClient, pipes: Pipes) -> None:
        self._client = client
        self._pipes = pipes
        self._modern = False
        self._work = BackgroundTasks()
        self._requests: dict[str, asyncio.Task[None]] = {}
        self._standing_by: asyncio.Task[None] | None = None

    async def run(self) -> None:
        """Returns when the input ends."""
        try:
            async for line in self._pipes.lines():
                try:
                    frame = loads(line, _DEEPEST)
                except Invalid as problem:
                    self._fail(None, _PARSE_ERROR, str(problem))
                    continue
                if isinstance(frame, dict):
                    await self._take(frame)
                else:
                    self._fail(None, _INVALID_REQUEST, "Each line must be one JSON-RPC message.")
        finally:
            await self._work.cancel()
            await self._client.leave()

    async def _take(self, frame: Frame) -> None:
        method = frame.get("method")
        if method == "initialize":
            # What follows it needs the session that it opens.
            self._modern = False
            await self._ask(frame)
        elif method is not None and "id" in frame:
            self._modern = revision_of(frame) is not None
            key = json_text(frame["id"])
            self._requests[key] = self._work.start(
                self._listen(frame) if method == "subscriptions/listen" else self._ask(frame)
            )
            self._requests[key].add_done_callback(lambda _: self._requests.pop(key, None))
        else:
            # Dropping its request is how a call is canceled in 2026, and in any revision where there is no session.
            if method == "notifications/cancelled" and (
                request := self._requests.get(json_text(params_of(frame).get("requestId")))
            ):
                request.cancel()
            if method == "notifications/initialized" and not self._standing_by:
                self._standing_by = self._work.start(self._stand_by())
            if not self._modern:
                self._work.start(self._tell(frame))

    async def _ask(self, request: Frame) -> None:
        answered = False

        def deliver(frame: Frame) -> None:
            nonlocal answered
            answered |= "method" not in frame
            self._send(frame)

        cause = "The gateway ended the call without an answer. If a task began, task_list shows it."
        try:
            await self._client.post(request, deliver)
        except Undelivered as failure:
            cause = str(failure)
        if not answered:
            self._fail(request.get("id"), _INTERNAL_ERROR, cause)

    async def _tell(self, frame: Frame) -> None:
        with suppress(Undelivered):
            await self._client.post(frame, lambda _: None)

    async def _listen(self, request: Frame) -> None:
        """The client sees one unbroken stream. After each break it is told that the tools may have changed."""
        acknowledged = refused = False

        def deliver(frame: Frame) -> None:
            nonlocal acknowledged, refused
            if frame.get("method") != "notifications/subscriptions/acknowledged":
                refused = "error" in frame
                if "result" not in frame:
                    self._send(frame)
            elif not acknowledged:
                acknowledged = True
                self._send(frame)
            elif (params := params_of(frame)).get("notifications", {}).get("toolsListChanged"):
                self._send({"jsonrpc": "2.0", "method": _TOOLS_CHANGED, "params": {"_meta": params.get("_meta")}})

        while not refused:
            try:
                await self._client.post(request, deliver)
            except Undelivered as failure:
                if not acknowledged:
                    self._fail(request["id"], _INTERNAL_ERROR, str(failure))
                    return
            await asyncio.sleep(_RECONNECT_SECONDS)

    async def _stand_by(self) -> None:
        """The same for an older client."""
        broken = False

        def opened() -> None:
            if broken:
                self._send({"jsonrpc": "2.0", "method": _TOOLS_CHANGED})

        while await self._client.stand_by(opened, self._send):
            broken = True
            await asyncio.sleep(_RECONNECT_SECONDS)

    def _fail(self, request_id: Json, code: int, text: str) -> None:
        log.warning("%s", text)
        self._send({"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": text}})

    def _send(self, frame: Frame) -> None:
        self._pipes.send(msgspec.json.encode(frame) + b"\n")
