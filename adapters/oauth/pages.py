"""The HTML of signing in and of consent. It has no script, and cannot be framed."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from isthmus.adapters.http.bodies import status_of
from isthmus.adapters.http.site import OpenRoute
from isthmus.gateway.errors import Refusal

if TYPE_CHECKING:
    from jinja2 import Environment

Handler = Callable[[Request], Awaitable[Response]]

_TEMPLATES = Path(__file__).with_name("templates")
# No `form-action`: browsers apply it to the redirect that follows consent, and it cannot name an IPv6 loopback.
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@cache
def _environment() -> Environment:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    loader = FileSystemLoader(_TEMPLATES)
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


def page(name: str, status: int = 200, **values: object) -> Response:
    """Every page is directly under /oauth/, so its links are relative and hold under any prefix."""
    return HTMLResponse(_environment().get_template(f"{name}.html").render(values), status, _HEADERS)


def redirect(url: str) -> Response:
    return RedirectResponse(url, 303, _HEADERS)


def page_route(path: str, handler: Handler, method: str = "GET") -> OpenRoute:
    async def shown(request: Request) -> Response:
        try:
            return await handler(request)
        except Refusal as refusal:
            return page("problem", status_of(refusal), problem=str(refusal), back=None)

    return OpenRoute(path, shown, methods=[method])
