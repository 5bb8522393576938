"""The relay's connection to a running gateway."""

from __future__ import annotations

import asyncio
import base64
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress

import msgspec

from isthmus.adapters.http.client import Outbound, Response
from isthmus.adapters.http.failures import HttpError
from isthmus.gateway.json import Json

Frame = dict[str, Json]

_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"} | dict.fromkeys(
    ("tasks/get", "tasks/update", "tasks/cancel"), "taskId"
)
_RESTART_SECONDS = 15
_RETRY_SECONDS = 0.25


class Undelivered(Exception):
    """The message says why, and may be shown to the client."""

    def __init__(self, message: str, *, passing: bool = False) -> None:
        super().__init__(message)
        self.passing = passing
        """Nothing was acted on, and the gateway may only be restarting."""


class _SessionLost(Undelivered):
    """The gateway no longer knows the session."""


def params_of(frame: Frame) -> Frame:
    params = frame.get("params")
    return params if isinstance(params, dict) else {}


def revision_of(frame: Frame) -> str | None:
    """The protocol revision that a request names, as only those from 2026 on do."""
    meta = params_of(frame).get("_meta")
    return str(meta[_VERSION_KEY]) if isinstance(meta, dict) and _VERSION_KEY in meta else None


class RelayClient:
    """Posts the relay's messages, and opens its session again when that is lost."""

    def __init__(self, outbound: Outbound, url: str, token: str) -> None:
        self._outbound = outbound
        self._url = url
        self._token = token
        self._reached = False
        self._opening: Frame | None = None
        self._session: dict[str, str] = {}
        """The headers that an older client's `initialize` settled."""
        self._reopening = asyncio.Lock()

    async def post(self, frame: Frame, deliver: Callable[[Frame], None]) -> None:
        """Sends one message and delivers all that comes back. It is sent again only if it was surely not acted on."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + (_RESTART_SECONDS if self._reached else 0)
        while True:
            session = self._session
            try:
                try:
                    return await self._post(frame, deliver)
                except _SessionLost:
                    if "method" not in frame:
                        return None
                    await self._reopen(session)
                    return await self._post(frame, deliver)
            except Undelivered as failure:
                if not failure.passing or clock() >= deadline:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    async def stand_by(self, opened: Callable[[], None], deliver: Callable[[Frame], None]) -> bool:
        """Holds an older session's stream of notifications until it ends. False if the gateway has no such stream."""
        if "Mcp-Session-Id" not in (session := self._session):
            return False
        with suppress(HttpError, Undelivered):
            async with self._request("GET", session) as response:
                if response.status == 200:
                    opened()
                    async for frame in self._frames(response):
                        deliver(frame)
            if response.status == 404:
                await self._reopen(session)
            return response.status != 405
        return True

    async def leave(self) -> None:
        if "Mcp-Session-Id" in self._session:
            with suppress(HttpError, TimeoutError):
                async with asyncio.timeout(1), self._request("DELETE", self._session):
                    pass

    async def _post(self, frame: Frame, deliver: Callable[[Frame], None]) -> None:
        opening = frame.get("method") == "initialize"
        headers = {} if opening else _routing(frame) or self._session
        try:
            async with self._request("POST", headers, msgspec.json.encode(frame)) as response:
                if response.status == 404 and "Mcp-Session-Id" in headers:
                    raise _SessionLost("The gateway keeps forgetting this session.")
                self._reached |= response.status < 400
                async for reply in self._frames(response):
                    if opening and isinstance(result := reply.get("result"), dict):
                        self._opened(frame, result, response.headers)
                    if "error" in reply and "method" in frame:
                        reply["id"] = frame.get("id")
                    deliver(reply)
        except HttpError as error:
            advice = "Is `isthmus serve` running there?" if error.unsent else "If a task began, task_list shows it."
            raise Undelivered(f"{error} {advice}", passing=error.unsent and not error.permanent) from None

    def _opened(self, opening: Frame, result: Frame, headers: Mapping[str, str]) -> None:
        self._opening = opening
        self._session = {"MCP-Protocol-Version": _header(str(result.get("protocolVersion")))}
        if session_id := headers.get("Mcp-Session-Id"):
            self._session["Mcp-Session-Id"] = session_id

    async def _reopen(self, lost: dict[str, str]) -> None:
        """A restarted gateway has forgotten the session, so the client's own opening is said again for it."""
        async with self._reopening:
            if self._session is lost and self._opening:
                await self._post(self._opening, lambda _: None)
                await self._post({"jsonrpc": "2.0", "method": "notifications/initialized"}, lambda _: None)

    def _request(
        self, method: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> AbstractAsyncContextManager[Response]:
        always = {
            "Authorization": f"Bearer {self._token}",
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
        }
        return self._outbound.request(
            method, self._url, {**always, **headers}, body, guarded=False, max_bytes=sys.maxsize
        )

    async def _frames(self, response: Response) -> AsyncIterator[Frame]:
        if response.media_type == "text/event-stream":
            async for event in response.events():
                if frame := _decoded(event.data):
                    yield frame
        elif response.status != 202:
            body = _decoded(await response.read())
            if "jsonrpc" not in body:
                raise self._refusal(response.status, body.get("error"))
            yield body

    def _refusal(self, status: int, error: Json) -> Undelivered:
        if status == 401:
            return Undelivered(f"The gateway at {self._url} refused ISTHMUS_TOKEN: it is unknown, expired or revoked.")
        if isinstance(error, dict) and isinstance(error.get("message"), str) and status != 404:
            return Undelivered(
                f"The gateway at {self._url} answered {status}: {error['message']}", passing=status == 503
            )
        # A proxy answers 503 when it has nowhere to send a request; after a 502 or 504 it may have been acted on.
        text = f"{self._url} answered {status}, and not in MCP. Check the URL, and that the gateway is running."
        return Undelivered(text, passing=status == 503)


def _decoded(body: bytes) -> Frame:
    try:
        return msgspec.json.decode(body, type=Frame)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return {}


def _routing(frame: Frame) -> dict[str, str]:
    """The headers in which a 2026 request repeats its body, for proxies to route by."""
    if (revision := revision_of(frame)) is None:
        return {}
    method = str(frame.get("method"))
    headers = {"MCP-Protocol-Version": _header(revision), "Mcp-Method": _header(method)}
    if method in _NAMED_BY and isinstance(name := params_of(frame).get(_NAMED_BY[method]), str):
        headers["Mcp-Name"] = _header(name)
    return headers


def _header(value: str) -> str:
    if value.isascii() and value.isprintable() and value == value.strip() and not value.startswith("=?"):
        return value
    return f"=?base64?{base64.b64encode(value.encode()).decode()}?="
