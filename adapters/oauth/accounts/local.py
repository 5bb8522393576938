"""The same steps for `local`, who cannot sign in. They are served on this machine alone, and the link is the proof."""

from __future__ import annotations

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from isthmus.adapters.oauth.accounts.connecting import Connecting
from isthmus.adapters.oauth.accounts.links import CONNECT, Links
from isthmus.adapters.oauth.accounts.registrations import CALLBACK
from isthmus.adapters.oauth.forms import query_of
from isthmus.adapters.oauth.pages import page, page_route, redirect
from isthmus.gateway.errors import Forbidden
from isthmus.gateway.identity.callers import LOCAL

PORT = 8417
"""Always the same unless it is taken, since a client that is registered by hand has a fixed redirect URI."""


def local_routes(connecting: Connecting, links: Links) -> list[Route]:
    async def begin(request: Request) -> Response:
        query = query_of(request)
        name = query.get("card", "")
        if not links.is_for(name, LOCAL, query.get("for")):
            raise Forbidden("This link was not made by this home. Nothing was connected.")
        return redirect(await connecting.begin(connecting.card(name), LOCAL, links.local_base()))

    async def finish(request: Request) -> Response:
        return page("connected", card=await connecting.finish(LOCAL, query_of(request)), listed=False)

    return [page_route(CONNECT, begin), page_route(CALLBACK, finish)]
