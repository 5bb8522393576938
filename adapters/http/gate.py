"""Bearer authentication in front of every route. A route is closed unless it says otherwise."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence

from starlette.requests import HTTPConnection
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from adapters.http.bodies import refusal_response
from adapters.http.site import OpenRoute, challenge
from gateway.errors import Refusal, Unauthenticated
from gateway.gateway import Gateway
from gateway.identity.callers import Caller

Authenticate = Callable[[str, HTTPConnection], Awaitable[Caller]]


class Gate:
    def __init__(self, app: ASGIApp, routes: Sequence[Route], gateway: Gateway, authenticate: Authenticate) -> None:
        self._app = app
        self._open = [route for route in routes if isinstance(route, OpenRoute)]
        self._gateway = gateway
        self._authenticate = authenticate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = HTTPConnection(scope)
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        try:
            if not token:
                raise Unauthenticated("Send a token as `Authorization: Bearer`. `isthmus token create` makes one.")
            scope["caller"] = await self._authenticate(token, request)
        except Refusal as refusal:
            if not any(route.matches(scope)[0] is Match.FULL for route in self._open):
                asking = isinstance(refusal, Unauthenticated)
                headers = challenge(request, self._gateway.settings, bad_token=bool(token)) if asking else None
                return await refusal_response(refusal, headers)(scope, receive, send)
        return await self._app(scope, receive, send)
