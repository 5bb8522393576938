"""The authorization endpoint, where a person lets a client act as them."""

from __future__ import annotations

import re
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from isthmus.adapters.http.site import MCP_PATH
from isthmus.adapters.oauth.clients import REDIRECT_RULE, Clients, publisher
from isthmus.adapters.oauth.forms import Form, OAuthError, form_of, parse, query_of, required, with_query
from isthmus.adapters.oauth.pages import page, page_route, redirect
from isthmus.adapters.oauth.sessions import CookieSessions
from isthmus.adapters.oauth.sign_in import local_path
from isthmus.gateway.errors import Invalid
from isthmus.gateway.identity.clients import Client, https_host, is_loopback
from isthmus.gateway.identity.grants import Consent, Grants

AUTHORIZE = "/oauth/authorize"
_CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")


def same_resource(one: str, other: str) -> bool:
    """Some clients name the resource by the URL that they were given, query and all."""
    return len({url.partition("?")[0].rstrip("/").lower() for url in (one, other)}) == 1


def consent_for(asked: Form, client: Client, redirect_uri: str, base: str) -> Consent:
    if asked.get("response_type") != "code":
        raise OAuthError("unsupported_response_type", "response_type must be code.")
    if asked.get("code_challenge_method") != "S256" or not _CHALLENGE.fullmatch(asked.get("code_challenge", "")):
        raise OAuthError("invalid_request", "PKCE is required: send a code_challenge, with the method S256.")
    # A client that names no resource gets the lesser one.
    for resource in (base + MCP_PATH, base):
        if same_resource(asked.get("resource", resource), resource):
            return Consent(client.id, client.name, resource, redirect_uri, asked["code_challenge"])
    raise OAuthError("invalid_target", f"resource must be {base}{MCP_PATH} or {base}.")


class Authorization:
    """The consent page and its form."""

    def __init__(self, grants: Grants, clients: Clients, sessions: CookieSessions) -> None:
        self._grants = grants
        self._clients = clients
        self._sessions = sessions

    def routes(self) -> list[Route]:
        return [page_route(AUTHORIZE, self._ask), page_route(AUTHORIZE, self._decide, "POST")]

    async def _ask(self, request: Request) -> Response:
        return await self._answer(request, query_of(request), None)

    async def _decide(self, request: Request) -> Response:
        form = await form_of(request)
        # Somebody whose sign-in has ended is asked again once they are back.
        allowed = None
        if await self._sessions.session(request):
            self._sessions.check_csrf(request, form.get("csrf"))
            allowed = form.get("decision") == "allow"
        return await self._answer(request, parse(required(form, "request").encode()), allowed)

    async def _answer(self, request: Request, asked: Form, allowed: bool | None) -> Response:
        base, client_id = self._sessions.base(request), required(asked, "client_id")
        if local_path(here := f"{AUTHORIZE}?{urlencode(asked)}") != here:
            raise Invalid("The request is too long to be carried through signing in.")
        session, sign_in = await self._sessions.session(request), self._sessions.sign_in_url(request, here)
        # Nobody who has not signed in can make the gateway fetch a URL.
        if session is None and publisher(client_id):
            return redirect(sign_in)
        client = await self._clients.get(client_id)
        target = asked.get("redirect_uri", client.redirect_uris[0] if len(client.redirect_uris) == 1 else "")
        if not client.may_return_to(target):
            raise Invalid(f"The redirect_uri is not one that the client registered. {REDIRECT_RULE}")
        destination = https_host(target) or target.split("/")[2].partition("?")[0]

        def back(**outcome: str) -> str:
            return with_query(target, {**outcome, "state": asked.get("state"), "iss": base})

        try:
            consent = consent_for(asked, client, target, base)
        except OAuthError as error:
            url = back(error=error.code, error_description=str(error))
            # Anybody can register, so going on without a click would make this an open redirect.
            if is_loopback(target):
                return redirect(url)
            return page("problem", 400, problem=str(error), back={"url": url, "host": destination})
        if session is None:
            return redirect(sign_in)
        if allowed is not None:
            code = await self._grants.allow(session, consent) if allowed else None
            return redirect(back(code=code) if code else back(error="access_denied"))
        return page(
            "consent",
            client=client.name,
            publisher=publisher(client_id),
            caller=session.caller,
            resource=consent.resource,
            whole_gateway=consent.resource == base,
            destination=destination,
            loopback=is_loopback(target),
            csrf=self._sessions.csrf_token(request),
            request=urlencode(asked),
            here=here,
        )
