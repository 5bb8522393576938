"""Requests to one remote agent, with its card's credential and within the limits."""

from __future__ import annotations

from contextlib import AsyncExitStack
from urllib.parse import urljoin

from isthmus.adapters.a2a.client.card import A2ACard
from isthmus.adapters.a2a.wire.calling import HttpRequest, Interface, http_request
from isthmus.adapters.a2a.wire.remote_cards import same_origin
from isthmus.adapters.a2a.wire.replies import RemoteError, Replies, Update
from isthmus.adapters.a2a.wire.requests import Cancel, Get, Send, Subscribe
from isthmus.adapters.http.access import Access
from isthmus.adapters.http.baggage import baggage_for
from isthmus.adapters.http.client import Response
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.x402 import SETTLEMENT_HEADER, Payment, from_header
from isthmus.gateway.config.limits import Limits
from isthmus.gateway.errors import Invalid
from isthmus.gateway.home.live import Home
from isthmus.gateway.offload import offload

RequestFailure = HttpError | RemoteError | Invalid
REQUEST_FAILURES = (HttpError, RemoteError, Invalid)
"""No whole response; an error from the agent; a response that is not A2A."""

_MOST_REDIRECTS = 3


class Stream:
    """The events of one response. Its holder must `close` or `drain` it."""

    def __init__(self, response: Response, replies: Replies, held: AsyncExitStack) -> None:
        self._response = response
        self._events = response.events()
        self._replies = replies
        self._held = held

    async def next(self) -> Update | None:
        """None at the end."""
        async for event in self._events:
            if event.name not in ("ping", "heartbeat") and event.data != b"[DONE]":
                return await offload(event.data, self._replies.read, event.data)
        return None

    async def drain(self) -> None:
        """Closes it, but leaves the agent a moment to end the response itself. It does not wait for that."""
        self._response.expect_end()
        await self.close()

    async def close(self) -> None:
        await self._events.aclose()
        await self._held.aclose()


class Remote:
    """The HTTP client for one card's agent."""

    def __init__(self, card: A2ACard, home: Home, access: Access) -> None:
        self.card = card
        self._home = home
        self._access = access
        self._moved: dict[str, str] = {}

    @property
    def limits(self) -> Limits:
        return self._home.catalog.settings.limits

    async def fetch(self, url: str, max_bytes: int) -> tuple[int, bytes]:
        """The status and body of a document."""
        request = HttpRequest("GET", url, {"Accept": "application/json", "A2A-Version": "1.0"}, None)
        async with AsyncExitStack() as held:
            response = await self._respond(held, request, max_bytes, "the limit on an Agent Card")
            return response.status, await response.read()

    async def call(
        self,
        interface: Interface,
        request: Send | Get | Cancel | Subscribe,
        replies: Replies,
        trace: str | None,
        tag: str | None = None,
        payment: Payment | None = None,
    ) -> tuple[Update, Stream | None]:
        """The reply, or the first event and the rest. Raises a `RequestFailure`, or `Stopped` without a credential.

        `tag` is the id of our task, for a `tagged` agent to return on its model calls.
        """
        sent = await offload(request, http_request, interface, request)
        if trace:
            sent.headers["traceparent"] = trace
        if tag:
            sent.headers["baggage"] = baggage_for(tag)
        if payment:
            sent.headers.update(payment.headers)
        async with AsyncExitStack() as held:
            response = await self._respond(held, sent, self.limits.remote_bytes, "limits.remote_bytes")
            if payment:
                payment.note(from_header(response.headers.get(SETTLEMENT_HEADER)))
            if response.status != 200 or response.media_type != "text/event-stream":
                try:
                    body = await response.read()
                    return await offload(body, replies.read, body, response.status), None
                except RemoteError as error:
                    error.retry_after = response.retry_after
                    raise
            stream = Stream(response, replies, held.pop_all())
        try:
            if (first := await stream.next()) is None:
                raise HttpError("Its stream ended before the first event.")
        except BaseException:
            await stream.close()
            raise
        return first, stream

    async def _respond(self, held: AsyncExitStack, request: HttpRequest, max_bytes: int, limit_name: str) -> Response:
        """Follows redirects that stay on the origin."""
        url, redirects = self._moved.get(request.url, request.url), 0
        while True:
            response = await self._access.request(
                held,
                request.method,
                url,
                request.headers,
                request.body,
                max_bytes=max_bytes,
                limit_name=limit_name,
                idle_seconds=self.limits.remote_idle_seconds,
            )
            if redirects < _MOST_REDIRECTS and (target := _redirected(request.method, url, response)):
                url, redirects = target, redirects + 1
                # Most are a framework adding or removing a slash, which would otherwise double every call.
                if url.rstrip("/") == request.url.rstrip("/") and len(self._moved) < _MOST_REDIRECTS:
                    self._moved[request.url] = url
            else:
                return response
            await held.aclose()


def _redirected(method: str, url: str, response: Response) -> str | None:
    if response.status not in ((301, 302, 303, 307, 308) if method == "GET" else (307, 308)):
        return None
    try:
        target = urljoin(url, response.headers.get("Location", ""))
    except ValueError:
        return None
    return target if target != url and same_origin(target, url) else None
