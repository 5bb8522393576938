"""Passing what a server sends over HTTP through the normaliser, before the SDK parses it."""

import codecs
import re
from collections.abc import AsyncIterator
from contextvars import ContextVar
from typing import Any

import httpx2
import msgspec

from isthmus.adapters.mcp.client.framing import objects_in
from isthmus.adapters.mcp.client.normaliser import Normaliser
from isthmus.gateway.json import Json, encode
from isthmus.gateway.offload import HUGE, offload

_LINE_END = re.compile(rb"\r\n|\r|\n")

set_aside: ContextVar[list[Json] | None] = ContextVar("set_aside", default=None)
"""Where a call gets its huge `structuredContent`, which the SDK would parse again, in one go and on the event loop."""


class _Sent(msgspec.Struct):
    """The part of an outgoing message that says what its answer will be."""

    id: Json = None
    method: str | None = None


class NormalisingTransport(httpx2.AsyncBaseTransport):
    """Rewrites one connection's responses and streams of events."""

    def __init__(self, name: str, inner: httpx2.AsyncBaseTransport) -> None:
        self._inner = inner
        self._normaliser = Normaliser(name)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        sent = msgspec.json.decode(await request.aread(), type=_Sent) if request.method == "POST" else _Sent()
        answering = sent.id if sent.method else None
        if sent.method and answering is not None:
            self._normaliser.sent(answering, sent.method)
        response = await self._inner.handle_async_request(request)
        media_type = response.headers.get("content-type", "").lower()
        if response.status_code != 200:
            return response
        if media_type.startswith("text/event-stream"):
            response.stream = _Events(response.stream, self._normaliser, answering)
        elif answering is not None and not media_type.startswith("text/html"):
            response.headers["content-type"] = "application/json"
            response.stream = _Body(response.stream, self._normaliser, answering)
        return response


class _Body(httpx2.AsyncByteStream):
    """A body that holds one answer."""

    def __init__(self, inner: Any, normaliser: Normaliser, answering: Json) -> None:
        self._inner = inner
        self._normaliser = normaliser
        self._answering = answering
        self._aside = set_aside.get()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        body = b"".join([chunk async for chunk in self._inner])
        answers = [message for message in await self._messages(body) if "method" not in message]
        yield await offload(body, encode, answers[0]) if answers else body

    async def aclose(self) -> None:
        await self._inner.aclose()

    async def _messages(self, body: bytes) -> list[dict[str, Json]]:
        found = await offload(body, objects_in, body)
        messages = [message for each in found if (message := self._normaliser.message(each, self._answering))]
        if len(body) > HUGE and self._aside is not None and self._answering is not None:
            for result in (message.get("result", {}) for message in messages):
                if result.get("resultType") == "complete" and "structuredContent" in result:
                    self._aside.append(result["structuredContent"])
                    result["structuredContent"] = {"value": None}
        return messages


class _Events(_Body):
    """A stream of server-sent events. One that holds no message is passed on without its data."""

    async def __aiter__(self) -> AsyncIterator[bytes]:
        lines: list[bytes] = []
        async for line in self._lines():
            if line:
                lines.append(line.removeprefix(codecs.BOM_UTF8))
            elif lines:
                yield await self._event(lines)
                lines = []
        if lines:
            yield await self._event(lines, whole=False)

    async def _lines(self) -> AsyncIterator[bytes]:
        line, after_return = bytearray(), False
        async for chunk in self._inner:
            *ends, rest = _LINE_END.split(chunk.removeprefix(b"\n") if after_return else chunk)
            after_return = chunk.endswith(b"\r")
            for end in ends:
                yield bytes(line) + end
                line.clear()
            line += rest
        if line:
            yield bytes(line)

    async def _event(self, lines: list[bytes], *, whole: bool = True) -> bytes:
        names = [line[6:].strip() for line in lines if line.startswith(b"event:")]
        if names and names[-1] not in (b"message", b""):
            return b"\n".join(lines) + b"\n\n"
        kept = b"".join(line + b"\n" for line in lines if line.startswith((b"id:", b"retry:")))
        # Pretty-printed JSON often has "data:" before its first line only.
        others = (b"id:", b"retry:", b"event:", b":")
        data = b"\n".join(line.removeprefix(b"data:") for line in lines if not line.startswith(others))
        messages = await self._messages(data)
        if not messages and not whole:
            return b""  # It was cut off, so its id must not count as received.
        if not messages and (failure := self._normaliser.failure(data.decode(errors="replace").strip())):
            messages = [failure]
        events = [b"data: " + await offload(data, encode, message) for message in messages] or [b"data: "]
        return kept + b"\n\n".join(events) + b"\n\n"
