"""The endpoints that a client calls itself: registration, tokens and revocation."""

from __future__ import annotations

import base64
import re
from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import unquote_plus

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from isthmus.adapters.http.bodies import json_response, read_small_body, status_of
from isthmus.adapters.http.issuers import Document
from isthmus.adapters.http.refusals import Refusals
from isthmus.adapters.http.site import OpenRoute
from isthmus.adapters.oauth.clients import Clients
from isthmus.adapters.oauth.consent import same_resource
from isthmus.adapters.oauth.forms import Form, OAuthError, code_challenge, form_of, required, same
from isthmus.gateway.clock import SECOND, now
from isthmus.gateway.errors import Invalid, Refusal, Unauthenticated
from isthmus.gateway.identity.grants import Consent, Grants
from isthmus.gateway.json import loads

REGISTER = "/oauth/register"
TOKEN = "/oauth/token"
REVOKE = "/oauth/revoke"
_VERIFIER = re.compile(r"[A-Za-z0-9._~-]{43,128}")
_PRIVATE = {"Cache-Control": "no-store", "Pragma": "no-cache"}
_DEPTH = 8


class Endpoints:
    """The routes for registration, tokens and revocation."""

    def __init__(self, grants: Grants, clients: Clients, refusals: Refusals) -> None:
        self._grants = grants
        self._clients = clients
        self._refusals = refusals

    def routes(self) -> list[Route]:
        return [
            self._route(REGISTER, self._register, 201),
            self._route(TOKEN, self._token, 200),
            self._route(REVOKE, self._revoke, 200),
        ]

    def _route(self, path: str, handler: Callable[[Request], Awaitable[Document]], status: int) -> Route:
        async def answer(request: Request) -> Response:
            try:
                return json_response(await handler(request), status, _PRIVATE)
            except Refusal as refusal:
                self._refusals.note(request.scope, refusal)
                return _error(refusal)

        return OpenRoute(path, answer, methods=["POST"])

    async def _register(self, request: Request) -> Document:
        return await self._clients.register(loads(await read_small_body(request), _DEPTH))

    async def _token(self, request: Request) -> Document:
        form = await form_of(request)
        kind = required(form, "grant_type")
        if kind not in ("authorization_code", "refresh_token"):
            raise OAuthError("unsupported_grant_type", "grant_type must be authorization_code or refresh_token.")
        check = partial(_check, form, await self._client_id(request, form))
        try:
            if kind == "refresh_token":
                issued = await self._grants.redeem(required(form, "refresh_token"), "refresh", check)
            else:
                issued = await self._grants.redeem(required(form, "code"), "code", check)
        except Unauthenticated as refusal:
            raise OAuthError("invalid_grant", str(refusal)) from None
        return {
            "access_token": issued.access_token,
            "token_type": "Bearer",
            "expires_in": max(1, round((issued.expires_at - now()) / SECOND)),
            "refresh_token": issued.refresh_token,
        }

    async def _revoke(self, request: Request) -> Document:
        form = await form_of(request)
        await self._grants.give_up(required(form, "token"), await self._client_id(request, form))
        return {}

    async def _client_id(self, request: Request, form: Form) -> str:
        client_id, secret = form.get("client_id", ""), form.get("client_secret")
        scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic":
            try:
                client_id, secret = map(unquote_plus, base64.b64decode(encoded).decode().split(":", 1))
            except ValueError:
                client_id = ""
        if not client_id or not client_id.isprintable():
            raise OAuthError("invalid_client", "The client_id is missing or malformed.")
        await self._clients.authenticate(client_id, secret)
        return client_id


def _check(form: Form, client_id: str, consent: Consent) -> None:
    if consent.client_id != client_id:
        raise Unauthenticated("It was issued to another client.")
    if not same_resource(form.get("resource", consent.resource), consent.resource):
        raise OAuthError("invalid_target", "The resource is not the one that was allowed.")
    if form["grant_type"] == "authorization_code":
        verifier = required(form, "code_verifier")
        if not _VERIFIER.fullmatch(verifier) or not same(consent.code_challenge, code_challenge(verifier)):
            raise Unauthenticated("The code_verifier does not match the code_challenge.")
        if form.get("redirect_uri", consent.redirect_uri) != consent.redirect_uri:
            raise Unauthenticated("The redirect_uri is not the one that the code was sent to.")


def _error(refusal: Refusal) -> Response:
    status, headers = status_of(refusal), _PRIVATE
    code = "invalid_request" if isinstance(refusal, Invalid) else "temporarily_unavailable"
    if isinstance(refusal, OAuthError):
        code = refusal.code
    if code == "invalid_client":
        status, headers = 401, {**headers, "WWW-Authenticate": 'Basic realm="isthmus"'}
    return json_response({"error": code, "error_description": str(refusal)}, status, headers)
