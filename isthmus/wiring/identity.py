"""Who is let in."""

from starlette.requests import HTTPConnection
from starlette.routing import Route
from starlette.types import ASGIApp

from adapters.http.gate import Gate
from adapters.http.site import Site
from gateway.identity.callers import Caller
from isthmus.wiring.parts import Parts


class Identity:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self.site = Site([])

    def guarded(self, app: ASGIApp, routes: list[Route]) -> ASGIApp:
        return Gate(app, routes, self._parts.gateway, self.authenticate)

    async def authenticate(self, token: str, request: HTTPConnection) -> Caller:
        return (await self._parts.gateway.tokens.verify(token)).caller
