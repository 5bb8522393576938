"""A server on the HTTP+SSE transport of 2024: one stream of events, which first names where to post messages.

The SDK's own transport would lose the reason why a message was turned away.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from typing import Any

import anyio
import httpx2
from anyio.abc import ObjectSendStream
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from isthmus.adapters.http.events import Event, EventParser
from isthmus.adapters.mcp.client.http import Sender, Undelivered
from isthmus.adapters.mcp.client.normalising_transport import NormalisingTransport
from isthmus.adapters.mcp.client.outcomes import Broken
from isthmus.gateway.background import meanwhile

log = logging.getLogger(__name__)

NOT_SSE = "It has no stream of events there."
ENDPOINT_SECONDS = 5
_MOST_REDIRECTS = 3


@asynccontextmanager
async def event_stream(sender: Sender, ended: Callable[[str], None]) -> AsyncIterator[tuple[Any, Any]]:
    """An SDK transport. `ended` is given the reason if the server can no longer be spoken to."""
    transport = NormalisingTransport(sender.name, sender)
    stream = await _send(transport, "GET", httpx2.URL(sender.url), {"accept": "text/event-stream"})
    received, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()

    async def read() -> None:
        with received:
            try:
                async for event in events:
                    if event.name == "message" and event.data and (message := _message_in(event)):
                        await received.send(message)
            except Undelivered as undelivered:
                ended(str(undelivered))
            else:
                ended("It closed its stream of events.")

    with received, incoming:
        async with aclosing(stream), aclosing(_events(stream)) as events:
            target = await _announced_endpoint(stream, events)
            async with meanwhile(read()):
                yield incoming, _Outgoing(transport, target)


class _Outgoing(ObjectSendStream[SessionMessage]):
    """Posts each message in its sender's own task, so that a failure is that call's alone."""

    def __init__(self, transport: NormalisingTransport, target: httpx2.URL) -> None:
        self._transport = transport
        self._target = target

    async def send(self, item: SessionMessage) -> None:
        body = item.message.model_dump_json(by_alias=True, exclude_unset=True).encode()
        response = await _send(self._transport, "POST", self._target, {"content-type": "application/json"}, body)
        await response.aclose()
        if not response.is_success:
            raise Broken(f"It answered with HTTP {response.status_code}.", unsent=response.status_code < 500)

    async def aclose(self) -> None:
        return


async def _send(
    transport: NormalisingTransport, method: str, url: httpx2.URL, headers: dict[str, str], body: bytes = b""
) -> httpx2.Response:
    """Follows the redirects with which frameworks add or remove a slash."""
    for _ in range(_MOST_REDIRECTS):
        request = httpx2.Request(method, url, headers=headers, content=body)
        try:
            response = await transport.handle_async_request(request)
        except Undelivered as undelivered:
            raise undelivered.broken from None
        response.request = request
        if response.status_code not in (307, 308):
            return response
        await response.aclose()
        url = _on_origin(url, response.headers.get("location", ""))
    raise Broken("It keeps redirecting.")


async def _events(stream: httpx2.Response) -> AsyncGenerator[Event]:
    parser = EventParser()
    async for chunk in stream.aiter_raw():
        for event in parser.feed(chunk):
            yield event


async def _announced_endpoint(stream: httpx2.Response, events: AsyncGenerator[Event]) -> httpx2.URL:
    if stream.is_success and stream.headers.get("content-type", "").startswith("text/event-stream"):
        try:
            async with asyncio.timeout(ENDPOINT_SECONDS):
                async for event in events:
                    if event.name == "endpoint":
                        return _on_origin(stream.url, event.data.decode(errors="replace").strip())
        except Undelivered as undelivered:
            raise undelivered.broken from None
        except TimeoutError:
            pass
    raise Broken(NOT_SSE)


def _on_origin(url: httpx2.URL, named: str) -> httpx2.URL:
    """The card's credential goes nowhere else."""
    try:
        target = url.join(named)
    except httpx2.InvalidURL:
        raise Broken("It names an address for messages that is not a URL.") from None
    if (target.scheme, target.netloc) != (url.scheme, url.netloc):
        raise Broken("It names an address for messages on another origin, to which nothing is sent.")
    return target


def _message_in(event: Event) -> SessionMessage | None:
    try:
        return SessionMessage(jsonrpc_message_adapter.validate_json(event.data, by_name=False))
    except ValueError:
        log.warning("An MCP server sent an event that is not an MCP message.")
        return None
