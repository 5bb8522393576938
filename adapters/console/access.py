"""Who gets to a page's handler, and what becomes of a request that does not."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from isthmus.adapters.console.page_request import PageRequest, Resources
from isthmus.adapters.http.bodies import refusal_response
from isthmus.adapters.http.site import OpenRoute, base_url, challenge, path_of, visitor_of
from isthmus.gateway.errors import Forbidden, Invalid, Refusal, Unauthenticated, Unavailable, Unknown
from isthmus.gateway.gateway import Gateway

if TYPE_CHECKING:
    from isthmus.adapters.console.templating import Templates

Handler = Callable[[PageRequest], Awaitable[Response]]

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
MOST_FIELDS = 20
_RUN_FORM = re.compile(r"(/console/runs/[^/]+)/(?:reply|follow-up|cancel)")


def page_of(path: str) -> str:
    """The page that a path stands for: itself without a slash at the end, or the one whose form is sent there."""
    found = _RUN_FORM.fullmatch(path)
    return found[1] if found else path.rstrip("/")


class PageAccess:
    """Wraps each page's handler in sign-in and the check against forged forms."""

    def __init__(self, gateway: Gateway, resources: Resources) -> None:
        self._gateway = gateway
        self._resources = resources
        self._sessions = resources.sessions
        self._drafts = resources.drafts

    @cached_property
    def _templates(self) -> Templates:
        from isthmus.adapters.console.templating import Templates

        return Templates(self._gateway.oversight.shown)

    def route(self, method: str, path: str, handler: Handler) -> OpenRoute:
        """The route is open only so that a cookie can stand in for a Bearer token. Nobody gets in without either."""

        async def endpoint(request: Request) -> Response:
            response = await self._answer(request, handler)
            response.headers.update({name: value for name, value in HEADERS.items() if name not in response.headers})
            return response

        return OpenRoute(f"/console{path}", endpoint, methods=[method])

    def signpost(self, path: str, target: str) -> OpenRoute:
        """Sends a browser on from an address that has no page. A program is answered as if there were no route."""

        async def endpoint(request: Request) -> Response:
            if _is_browser(request):
                return self._redirect(request, _with_query(target, request))
            if visitor_of(request):
                raise HTTPException(405, headers={"Allow": "POST"}) if path == "/" else HTTPException(404)
            return self._challenge(request)

        return OpenRoute(path, endpoint)

    async def _answer(self, request: Request, handler: Handler) -> Response:
        session = await self._sessions.caller(request)
        if (viewer := session or visitor_of(request)) is None:
            return await self._turn_away(request)
        page = PageRequest(self._gateway, self._resources, self._templates, request, viewer, session is not None)
        try:
            return await (self._act(page, handler) if request.method == "POST" else self._show(page, handler))
        except Unavailable as refusal:
            return await page.render("refused", refusal, pending=[])
        except Refusal as refusal:
            return await page.render("refused", refusal)

    async def _show(self, page: PageRequest, handler: Handler) -> Response:
        if page.signed_in and (draft := await self._drafts.get(page.viewer.name, page.param("draft"))):
            page.form, page.restored = draft.fields, True
        return await handler(page)

    async def _act(self, page: PageRequest, handler: Handler) -> Response:
        request = page.request
        if not page.signed_in:
            raise Forbidden("A Bearer token can only read the console. Sign in to send its forms.")
        page.form = await _form(request)
        ticket = self._drafts.read(page.form.get("once", ""))
        if ticket and ticket.viewer != page.viewer.name:
            # Its page was loaded before somebody else signed in at this browser.
            return await self._turn_away(request)
        page.viewer.refuse_if_read_only()
        try:
            self._sessions.check_csrf(request, page.form.get("csrf", ""))
        except Forbidden:
            # Its page was loaded under the same person's earlier sign-in.
            if ticket and page.form.get("csrf") and _is_browser(request):
                return self._redirect(request, await self._keep(request, page.form))
            raise
        response = await handler(page)
        if ticket and "restored" in page.form and response.status_code == 303:
            await self._drafts.drop(page.viewer.name, ticket.id)
        return response

    async def _turn_away(self, request: Request) -> Response:
        if not _is_browser(request):
            return self._challenge(request)
        if request.method == "POST":
            back = await self._keep(request, await _form(request))
        else:
            back = _with_query(quote(path_of(request.scope)), request)
        return RedirectResponse(self._sessions.sign_in_url(request, back), 303)

    async def _keep(self, request: Request, form: dict[str, str]) -> str:
        """The path at which the form is offered again."""
        path = quote(page_of(path_of(request.scope)))
        ticket = self._drafts.read(form.get("once", ""))
        if ticket is None or request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            return path
        await self._drafts.keep(ticket, {name: value for name, value in form.items() if name != "csrf"})
        return f"{path}?draft={ticket.id}"

    def _redirect(self, request: Request, path: str) -> Response:
        return RedirectResponse(base_url(request, self._gateway.settings) + path, 303)

    def _challenge(self, request: Request) -> Response:
        refusal = Unauthenticated("Sign in with a browser, or send a token as `Authorization: Bearer`.")
        bad_token = "authorization" in request.headers
        return refusal_response(refusal, challenge(request, self._gateway.settings, bad_token=bad_token))


async def no_such_page(page: PageRequest) -> Response:
    path = path_of(page.request.scope)
    if page_of(path) == path:
        raise Unknown("The console has no page at this address.")
    return RedirectResponse(page.base + _with_query(quote(page_of(path)), page.request), 303)


def _is_browser(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def _with_query(path: str, request: Request) -> str:
    query = request.scope["query_string"].decode("latin-1")
    return f"{path}?{query}" if query else path


async def _form(request: Request) -> dict[str, str]:
    body = await request.body()
    try:
        fields = parse_qsl(body.decode(), errors="strict", max_num_fields=MOST_FIELDS)
    except ValueError:
        raise Invalid(f"A form must be URL-encoded UTF-8, with at most {MOST_FIELDS} fields.") from None
    return {name: value.replace("\r\n", "\n") for name, value in fields}
