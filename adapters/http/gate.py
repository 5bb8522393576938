"""What every request passes: Host and Origin, Bearer authentication, and the limits on bodies and streams.

A route is closed unless it says otherwise.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from isthmus.adapters.http.bodies import bounded, refusal_response
from isthmus.adapters.http.open_requests import Check, OpenRequest, OpenRequests
from isthmus.adapters.http.origins import Headers, Origins, cors_headers, preflight_headers
from isthmus.adapters.http.refusals import Refusals
from isthmus.adapters.http.site import KeyedRoute, OpenRoute, challenge, is_mcp, path_of, resource_of
from isthmus.gateway.errors import Forbidden, Refusal, TooLarge, Unauthenticated, Unavailable, Unknown
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.phrases import counted

Authenticate = Callable[[str, str], Awaitable[tuple[Caller, Check]]]
"""Takes a Bearer token and the resource that it was sent to. Gives the caller, and how to check on them later."""

_STREAM = b"text/event-stream"
# A probe names whichever host its orchestrator knows, and learns nothing that a rebinding page could use.
_PROBES = ("/healthz", "/readyz")


class Gate:
    """ASGI middleware that admits or refuses each request before any route sees it."""

    def __init__(
        self,
        app: ASGIApp,
        routes: Sequence[Route],
        gateway: Gateway,
        authenticate: Authenticate,
        open_requests: OpenRequests,
        refusals: Refusals,
    ) -> None:
        self._app = app
        self._routes = routes
        self._keyed = {route.path: route for route in routes if isinstance(route, KeyedRoute)}
        self._gateway = gateway
        self._authenticate = authenticate
        self._open_requests = open_requests
        self._origins = Origins(gateway.settings)
        self._refusals = refusals
        self._streams: set[OpenRequest] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._origins.settings is not (settings := self._gateway.settings):
            self._origins = Origins(settings)
        headers: dict[bytes, bytes] = dict(reversed(scope["headers"]))
        shared = b"origin" in headers and self._origins.shares_with(headers[b"origin"].decode("latin-1"))
        if settings.cors_origins:
            send = partial(_with_headers, send, cors_headers(headers[b"origin"] if shared else None))
        scheme, _, token = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        request = scope["open_request"] = self._open_requests.begin()
        try:
            self._check_place(scope, headers)
            if shared and scope["method"] == "OPTIONS" and b"access-control-request-method" in headers:
                allowed = preflight_headers(headers.get(b"access-control-request-headers", b""))
                return await Response(None, 204, allowed)(scope, receive, send)
            await self._admit(scope, token, request)
            # Taken now, since a refusal after a task has started would lose its id. A stranger gets no stream.
            if "caller" in scope and (_STREAM in headers.get(b"accept", b"") or is_mcp(scope)):
                self._claim_stream(request)
        except Refusal as refusal:
            request.leave()
            return await self._refuse(refusal, scope, token, receive, send)
        scope["claim_stream"] = partial(self._claim_stream, request)
        limited = bounded(receive, headers.get(b"content-length", b""), settings.limits.body_bytes)
        if unanswered := await self._serve(request, scope, limited, send):
            await self._refuse(unanswered, scope, token, receive, send)
        return None

    def _check_place(self, scope: Scope, headers: dict[bytes, bytes]) -> None:
        host = headers.get(b"host", b"localhost").decode("latin-1")
        if not self._origins.answers_to(host) and path_of(scope) not in _PROBES:
            raise Forbidden("The gateway does not answer to this Host. Set public_url, or add it to allowed_hosts.")
        if (origin := headers.get(b"origin")) is None:
            return
        # Under a strict referrer policy a browser hides even a page's own origin.
        own = origin == b"null" and headers.get(b"sec-fetch-site") == b"same-origin"
        if not own and not self._origins.accepts(origin.decode("latin-1"), host):
            raise Forbidden("Pages from this Origin may not call the gateway. Add it to cors_origins.")

    async def _admit(self, scope: Scope, token: str, request: OpenRequest) -> None:
        if (keyed := self._keyed.get(path_of(scope))) and keyed.matches(scope)[0] is Match.FULL:
            scope["note_refusal"] = self._refusals.note
            return
        try:
            if not token:
                raise Unauthenticated("Send a token as `Authorization: Bearer`. `isthmus token create` makes one.")
            resource = resource_of(HTTPConnection(scope), self._gateway.settings)
            scope["caller"], recheck = await self._authenticate(token, resource)
            request.rests_on(token, recheck)
            if scope["method"] not in ("GET", "HEAD"):
                scope["caller"].refuse_if_read_only()
        except Refusal:
            # As the router does, so that an open pattern cannot let a request in to a closed route before it.
            route = next((each for each in self._routes if each.matches(scope)[0] is Match.FULL), None)
            if route is None and "/.well-known/" in scope["path"]:
                raise Unknown("Not Found.") from None
            if not isinstance(route, OpenRoute):
                raise

    async def _serve(self, request: OpenRequest, scope: Scope, receive: Receive, send: Send) -> Refusal | None:
        """Returns the refusal that cut the request short, if it can still be sent."""
        started = streaming = finished = False

        async def counting(message: Message) -> None:
            nonlocal started, streaming, finished
            if message.get("status") == 413:
                # The route gives this answer itself, in its own protocol.
                self._refusals.note(scope, TooLarge("The request is past one of the limits on size."))
            elif message["type"] == "http.response.start" and _is_stream(message):
                try:
                    self._claim_stream(request)
                except Unavailable as full:
                    request.end(full)
                streaming = not request.refusal
            if not request.refusal:
                started, finished = True, message["type"] == "http.response.body" and not message.get("more_body")
                await send(message)

        try:
            async with request.deadline:
                await self._app(scope, receive, counting)
        except TimeoutError:
            if not request.refusal:
                raise
        finally:
            self._streams.discard(request)
            request.leave()
        if request.refusal and streaming and not finished:
            await send({"type": "http.response.body"})
        return None if started else request.refusal

    def _claim_stream(self, request: OpenRequest) -> None:
        if request not in self._streams and len(self._streams) >= (most := self._gateway.settings.limits.open_streams):
            raise Unavailable(f"This process already holds {counted(most, 'stream')} open (limits.open_streams).")
        self._streams.add(request)

    async def _refuse(self, refusal: Refusal, scope: Scope, token: str, receive: Receive, send: Send) -> None:
        if not isinstance(refusal, Unknown):
            self._refusals.note(scope, refusal)
        if keyed := self._keyed.get(path_of(scope)):
            return await keyed.refusal(refusal)(scope, receive, send)
        asking = isinstance(refusal, Unauthenticated)
        headers = challenge(HTTPConnection(scope), self._gateway.settings, bad_token=bool(token)) if asking else None
        return await refusal_response(refusal, headers)(scope, receive, send)


def _is_stream(start: Message) -> bool:
    return any(name == b"content-type" and value.startswith(_STREAM) for name, value in start.get("headers", ()))


async def _with_headers(send: Send, headers: Headers, message: Message) -> None:
    if message["type"] == "http.response.start":
        message = {**message, "headers": [*message.get("headers", ()), *headers]}
    await send(message)
