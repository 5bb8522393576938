"""A server over HTTP: the SDK's transport, sending through the gateway's own client with the card's credential."""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import httpx2
from mcp.client.streamable_http import LAST_EVENT_ID, MCP_SESSION_ID, streamable_http_client

from isthmus.adapters.http.access import Access, Refused
from isthmus.adapters.http.client import Response
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.x402 import SETTLEMENT_HEADER, Demand, from_header
from isthmus.adapters.mcp.client import older_sdk
from isthmus.adapters.mcp.client.card import McpCard
from isthmus.adapters.mcp.client.normalising_transport import NormalisingTransport
from isthmus.adapters.mcp.client.outcomes import Broken, NeedsAccount, NeedsPayment
from isthmus.adapters.mcp.client.question_router import calling
from isthmus.gateway.clock import DAY, SECOND
from isthmus.gateway.errors import NotConnected, Stopped
from isthmus.gateway.home.live import Home

ATTEMPTS = 3
LONGEST_RETRY_AFTER = 30
BRIEF = 2.0
"""Seconds for a request that nobody waits for, such as the one that ends a session."""
_FRAMING = ("host", "connection", "content-length", "content-encoding", "transfer-encoding", "accept-encoding")
_EVENT_END = re.compile(rb"\n\r?\n|\r\r")


class Undelivered(httpx2.TransportError):
    """The SDK fails just the one request for this class of error, and keeps it as the cause."""

    def __init__(self, broken: Broken) -> None:
        super().__init__(str(broken))
        self.broken = broken


@asynccontextmanager
async def endpoint(sender: Sender, ended: Callable[[str], None]) -> AsyncIterator[tuple[Any, Any]]:
    """An SDK transport. It follows a redirect only within the URL's origin, so the token goes nowhere else."""
    transport: httpx2.AsyncBaseTransport = NormalisingTransport(sender.name, sender)
    options: dict[str, Any] = {"keep_open_on_network_error": True}
    if older_sdk.IN_USE:
        transport, options = older_sdk.KeptOpen(transport), {}
    async with (
        httpx2.AsyncClient(transport=transport, trust_env=False) as client,
        streamable_http_client(sender.url, http_client=client, max_sse_event_size=None, **options) as streams,
    ):
        yield streams


@asynccontextmanager
async def _on_the_wire(*, begun: bool) -> AsyncIterator[None]:
    """Surrounds a wait for the server, and ends it soon after its call has ended.

    An older server is told of a cancellation in a request of its own, and may leave the call's stream open for ever.
    `begun` says that the call has reached the server, so that no failure now makes it safe to send again.
    """
    call, waiting = calling.get(), True

    def give_up(_: object) -> None:
        if waiting:
            deadline.reschedule(asyncio.get_running_loop().time() + BRIEF)

    try:
        async with asyncio.timeout(None) as deadline:
            if call:
                call.task.add_done_callback(give_up)
            yield
    except TimeoutError:
        raise Undelivered(Broken("The call is over.")) from None
    except NotConnected as lack:
        raise Undelivered(Broken(str(lack)) if begun else NeedsAccount(lack)) from None
    except Demand as demand:
        raise Undelivered(NeedsPayment(demand)) from None
    except Refused as refused:
        raise Undelivered(Broken(f"It {refused}", unsent=not begun)) from None
    except Stopped as stop:
        raise Undelivered(Broken(str(stop), unsent=not begun)) from None
    except HttpError as error:
        raise Undelivered(Broken(str(error), unsent=error.unsent and not begun, curable=not error.permanent)) from None
    finally:
        waiting = False
        if call:
            call.task.remove_done_callback(give_up)


class _Body(httpx2.AsyncByteStream):
    """A response's body, in the form that the SDK reads."""

    def __init__(self, response: Response, held: AsyncExitStack, *, lasting: bool) -> None:
        """A `lasting` stream belongs to the session, and not to one call."""
        self._response = response
        self._held = held
        self._lasting = lasting and response.media_type == "text/event-stream"

    async def __aiter__(self) -> AsyncIterator[bytes]:
        tail = b""
        while chunk := await self._chunk():
            if self._lasting and _EVENT_END.search(tail + chunk):
                self._response.restart_count()
            tail = chunk[-2:]
            yield chunk

    async def _chunk(self) -> bytes:
        async with _on_the_wire(begun=True):
            return await self._response.chunk()

    async def aclose(self) -> None:
        await self._held.aclose()


class Sender(httpx2.AsyncBaseTransport):
    """Sends one connection's requests through the gateway's own client. It raises only `Undelivered`."""

    def __init__(self, card: McpCard, home: Home, access: Access) -> None:
        self.name = card.name
        self.url = card.url or ""
        self.last_status: int | None = None
        """That of the latest POST."""
        self._card = card
        self._home = home
        self._access = access

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        attempt = 0
        while True:
            attempt += 1
            async with AsyncExitStack() as held:
                response = await self._send(request, held)
                if request.method == "POST":
                    self.last_status = response.status
                pause = self._pause_before_retry(request, response, attempt)
                if pause is None:
                    if broken := self._refusal(request, response):
                        raise Undelivered(broken)
                    headers = [
                        (name.encode(errors="replace"), value.encode(errors="replace"))
                        for name, value in response.headers.items()
                        if name.lower() not in _FRAMING
                    ]
                    body = _Body(response, held.pop_all(), lasting=request.method == "GET")
                    return httpx2.Response(response.status, headers=headers, stream=body)
            await asyncio.sleep(pause)

    async def _send(self, request: httpx2.Request, held: AsyncExitStack) -> Response:
        settings = self._home.catalog.settings
        headers = {name: value for name, value in request.headers.items() if name not in (*_FRAMING, "user-agent")}
        payment = call.payment if request.method == "POST" and (call := calling.get()) else None
        headers |= payment.headers if payment else {}
        async with _on_the_wire(begun=LAST_EVENT_ID in request.headers):
            response = await self._access.request(
                held,
                request.method,
                str(request.url),
                headers,
                await request.aread() or None,
                max_bytes=settings.limits.remote_bytes,
                limit_name="limits.remote_bytes",
                # A stream is rightly silent while its question waits. Silence at other times is timed by the call.
                idle_seconds=settings.wait_days * DAY / SECOND + settings.limits.remote_idle_seconds,
                total_seconds=BRIEF if request.method == "DELETE" else None,
            )
        if payment:
            payment.note(from_header(response.headers.get(SETTLEMENT_HEADER)))
        return response

    def _pause_before_retry(self, request: httpx2.Request, response: Response, attempt: int) -> float | None:
        """Only for the statuses by which a server says that it did nothing."""
        if _is_busy(response) and attempt < ATTEMPTS and request.method == "POST":
            pause = attempt if response.retry_after is None else response.retry_after
            return pause if pause <= LONGEST_RETRY_AFTER else None
        return None

    def _refusal(self, request: httpx2.Request, response: Response) -> Broken | None:
        """The statuses that the SDK would report without their cause."""
        card, status = self._card, response.status
        if request.method != "POST" or status < 400:
            return None
        if _is_busy(response):
            return Broken(f"It is too busy (HTTP {status}).", unsent=True)
        # The specification says 404, and many servers say 400.
        if status in (400, 404) and MCP_SESSION_ID in request.headers:
            return Broken(f"It turned the request or its session away (HTTP {status}).", unsent=True, curable=True)
        # An older server may answer the probe for the newer protocol with anything at all.
        if response.media_type != "application/json" and request.headers.get("mcp-method") != "server/discover":
            advice = f' Is "url" in {card.file} its MCP endpoint?' if status in (404, 405) else ""
            return Broken(f"It answered with HTTP {status}.{advice}", unsent=status < 500)
        return None


def _is_busy(response: Response) -> bool:
    return response.status == 429 or (response.status == 503 and response.retry_after is not None)
