"""What an adapter adds to the HTTP server, and what it can count on there."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass

from starlette.requests import HTTPConnection
from starlette.routing import Route

from gateway.home.settings import Settings
from gateway.identity.callers import Caller


class OpenRoute(Route):
    """A route that is reached without a Bearer token. Every other route is refused before its handler runs."""


@dataclass(frozen=True)
class Site:
    routes: list[Route]
    running: Callable[[], AbstractAsyncContextManager[object]] = nullcontext
    """Entered for as long as the server serves."""


def caller_of(request: HTTPConnection) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


def visitor_of(request: HTTPConnection) -> Caller | None:
    """On an open route: the caller, if a good token came all the same."""
    return request.scope.get("caller")


def base_url(request: HTTPConnection, settings: Settings) -> str:
    """Where clients reach the gateway, with no slash at the end."""
    if settings.public_url:
        return settings.public_url
    return f"{request.url.scheme}://{request.url.netloc}{request.scope.get('root_path', '')}".rstrip("/")


def challenge(request: HTTPConnection, settings: Settings, *, bad_token: bool = False) -> dict[str, str]:
    """The headers of a 401."""
    return {"WWW-Authenticate": 'Bearer realm="isthmus"' + (', error="invalid_token"' if bad_token else "")}
