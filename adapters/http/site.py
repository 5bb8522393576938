"""What an adapter adds to the HTTP server, and what it can count on there."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from urllib.parse import quote

from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Scope

from isthmus.gateway.config.settings import Settings
from isthmus.gateway.errors import Refusal
from isthmus.gateway.identity.callers import Caller

SERVER_SEND = "server_send"
"""In a scope: the server's own `send`, for the middle of a long body, which no layer between needs to see."""
MCP_PATH = "/mcp"
RESOURCE_METADATA = "/.well-known/oauth-protected-resource"


class OpenRoute(Route):
    """A route that is reached without a Bearer token. Every other route is refused before its handler runs."""


class KeyedRoute(OpenRoute):
    """A route that checks a key of its own, and whose refusals have a shape of their own."""

    def __init__(
        self, path: str, app: Callable[..., object], method: str, refusal: Callable[[Refusal], Response]
    ) -> None:
        super().__init__(path, app, methods=[method])
        self.refusal = refusal


@dataclass(frozen=True)
class Site:
    """An adapter's routes, and what must run while they are served."""

    routes: list[Route]
    running: Callable[[], AbstractAsyncContextManager[object]] = nullcontext
    """Entered for as long as the server serves."""


def caller_of(request: HTTPConnection) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


def visitor_of(request: HTTPConnection) -> Caller | None:
    """On an open route: the caller, if a good token came all the same."""
    return request.scope.get("caller")


def claim_stream(request: HTTPConnection) -> None:
    """Takes one of `limits.open_streams` until the request ends, or raises `Unavailable`. Call before starting work."""
    request.scope["claim_stream"]()


def note_refusal(request: HTTPConnection, refusal: Refusal) -> None:
    """On a `KeyedRoute`: puts a refusal of its own in the audit trail."""
    request.scope["note_refusal"](request.scope, refusal)


def path_of(scope: Scope) -> str:
    """The path as the routes see it, without the prefix of a mount."""
    path: str = scope["path"]
    return path.removeprefix(scope.get("root_path", ""))


def is_mcp(scope: Scope) -> bool:
    return path_of(scope).rstrip("/") == MCP_PATH


def base_url(request: HTTPConnection, settings: Settings) -> str:
    """Where clients reach the gateway, with no slash at the end."""
    if settings.public_url:
        return settings.public_url
    scope = request.scope
    host = request.headers.get("host") or request.url.netloc
    return f"{scope.get('scheme', 'http')}://{host}{scope.get('root_path', '')}".rstrip("/")


def resource_of(request: HTTPConnection, settings: Settings) -> str:
    """What an OAuth client asks access to for this request: the MCP endpoint, or else the whole gateway."""
    return base_url(request, settings) + _resource_path(request)


def challenge(request: HTTPConnection, settings: Settings, *, bad_token: bool = False) -> dict[str, str]:
    """The headers of a 401."""
    metadata = quote(base_url(request, settings), safe=":/[]%") + RESOURCE_METADATA + _resource_path(request)
    error = ', error="invalid_token"' if bad_token else ""
    return {"WWW-Authenticate": f'Bearer realm="isthmus"{error}, resource_metadata="{metadata}"'}


def _resource_path(request: HTTPConnection) -> str:
    return MCP_PATH if is_mcp(request.scope) else ""
