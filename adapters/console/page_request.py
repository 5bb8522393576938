"""One request from somebody who has been let in, and the entrance that lets them in."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from isthmus.adapters.http.bodies import refusal_response, status_of
from isthmus.adapters.http.sessions import Sessions
from isthmus.adapters.http.site import OpenRoute, base_url, challenge, path_of, visitor_of
from isthmus.gateway.errors import Forbidden, Invalid, Refusal, Unauthenticated, Unavailable
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.identity.callers import Caller

if TYPE_CHECKING:
    from isthmus.adapters.console.templating import Templates

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
MOST_FIELDS = 20


@dataclass
class PageRequest:
    """What a page's handler is given: the viewer, the form, and ways to answer."""

    access: PageAccess
    request: Request
    viewer: Caller
    signed_in: bool
    """False for a Bearer token, which can read pages but not send their forms."""
    form: dict[str, str] = field(default_factory=dict)

    @property
    def gateway(self) -> Gateway:
        return self.access.gateway

    @property
    def base(self) -> str:
        return base_url(self.request, self.gateway.settings)

    def param(self, name: str) -> str:
        return self.request.query_params.get(name, "").strip()

    def url(self, *segments: object, **query: object) -> str:
        """The path of a console page. Empty query values are left out."""
        path = "".join(f"/{quote(str(segment), safe='')}" for segment in segments)
        search = urlencode({name: value for name, value in query.items() if value})
        return f"{urlsplit(self.base).path}/console{path}{'?' if search else ''}{search}"

    def redirect(self, *segments: object, **query: object) -> Response:
        return RedirectResponse(self.url(*segments, **query), 303)

    async def render(self, template: str, refusal: Refusal | None = None, **values: object) -> Response:
        """With a `refusal`, the page says what was refused, and its forms still hold what was sent."""
        sessions, request = self.access.sessions, self.request
        if "pending" not in values:
            values["pending"] = await self.gateway.approvals.list(self.viewer)
        values |= {
            "viewer": self.viewer,
            "url": self.url,
            "accounts_url": sessions.accounts_url(request),
            "form": self.form,
            "refusal": refusal,
            "problems": self.gateway.home.problems,
            "csrf": sessions.csrf_token(request) if self.signed_in else "",
            "sign_out": sessions.sign_out_url(request) if self.signed_in else "",
        }
        # A long run is a lot of text to redact and render, and calls must not queue behind it.
        html = await asyncio.to_thread(lambda: self.access.templates.render(template, values))
        return HTMLResponse(html, status_of(refusal) if refusal else 200)


Handler = Callable[[PageRequest], Awaitable[Response]]


class PageAccess:
    """Wraps each page's handler in sign-in and the check against forged forms."""

    def __init__(self, gateway: Gateway, sessions: Sessions) -> None:
        self.gateway = gateway
        self.sessions = sessions

    @cached_property
    def templates(self) -> Templates:
        from isthmus.adapters.console.templating import Templates

        return Templates(self.gateway.oversight.shown)

    def route(self, method: str, path: str, handler: Handler) -> OpenRoute:
        """The route is open only so that a cookie can stand in for a Bearer token. Nobody gets in without either."""

        async def endpoint(request: Request) -> Response:
            response = await self._answer(request, handler)
            response.headers.update({name: value for name, value in HEADERS.items() if name not in response.headers})
            return response

        return OpenRoute(f"/console{path}", endpoint, methods=[method])

    async def _answer(self, request: Request, handler: Handler) -> Response:
        session = await self.sessions.caller(request)
        if (viewer := session or visitor_of(request)) is None:
            return self._turn_away(request)
        page = PageRequest(self, request, viewer, signed_in=session is not None)
        try:
            if request.method == "POST":
                if session is None:
                    raise Forbidden("A Bearer token can only read the console. Sign in to send its forms.")
                page.form = await self._form(request)
                self.sessions.check_csrf(request, page.form.get("csrf", ""))
            return await handler(page)
        except Unavailable as refusal:
            return await page.render("refused", refusal, pending=[])
        except Refusal as refusal:
            return await page.render("refused", refusal)

    async def _form(self, request: Request) -> dict[str, str]:
        body = await request.body()
        try:
            fields = parse_qsl(body.decode(), errors="strict", max_num_fields=MOST_FIELDS)
        except ValueError:
            raise Invalid(f"A form must be URL-encoded UTF-8, with at most {MOST_FIELDS} fields.") from None
        return {name: value.replace("\r\n", "\n") for name, value in fields}

    def _turn_away(self, request: Request) -> Response:
        settings = self.gateway.settings
        if "text/html" not in request.headers.get("accept", ""):
            refusal = Unauthenticated("Sign in with a browser, or send a token as `Authorization: Bearer`.")
            return refusal_response(refusal, challenge(request, settings, bad_token="authorization" in request.headers))
        back = "/console"
        if request.method != "POST":
            path, query = path_of(request.scope), request.url.query
            back = quote(path) + (f"?{query}" if query else "")
        return RedirectResponse(self.sessions.sign_in_url(request, back), 303)
