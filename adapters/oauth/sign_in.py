"""The pages that sign a person in and out."""

from __future__ import annotations

import re
import secrets
from contextlib import suppress

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from isthmus.adapters.http import base64url
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.refusals import Refusals
from isthmus.adapters.oauth.forms import form_of, query_of, same
from isthmus.adapters.oauth.oidc import ATTEMPT_LASTS, Attempt, Providers
from isthmus.adapters.oauth.pages import page, page_route, redirect
from isthmus.adapters.oauth.sessions import SIGN_IN, SIGN_OUT, CookieSessions
from isthmus.gateway.clock import SECOND, now
from isthmus.gateway.config.settings import IssuerSettings
from isthmus.gateway.errors import Forbidden, Invalid, Unauthenticated, Unavailable
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.identity.grants import SESSION_LASTS, Grants
from isthmus.gateway.identity.vault import Vault

CALLBACK = "/oauth/callback"
_HOME = "/console"
# Short enough to be sealed in a cookie, which holds 4,096 bytes.
_PATH = re.compile(r"/(?!/)[\x21-\x5b\x5d-\x7e]{0,2600}")
_SEAL = "sign-in attempts"


def local_path(asked: str | None) -> str:
    """It is always put after the gateway's own URL, so it cannot lead elsewhere."""
    return asked if asked and _PATH.fullmatch(asked) else _HOME


class SignIn:
    """The routes for signing in, with a token or through an issuer, and out."""

    def __init__(
        self,
        gateway: Gateway,
        grants: Grants,
        sessions: CookieSessions,
        providers: Providers,
        vault: Vault,
        refusals: Refusals,
    ) -> None:
        self._gateway = gateway
        self._grants = grants
        self._sessions = sessions
        self._providers = providers
        self._vault = vault
        self._refusals = refusals

    def routes(self) -> list[Route]:
        return [
            page_route(SIGN_IN, self._show),
            page_route(SIGN_IN, self._submit, "POST"),
            page_route(CALLBACK, self._return),
            page_route(SIGN_OUT, self._sign_out, "POST"),
            page_route(SIGN_OUT, self._go_home),
        ]

    async def _show(self, request: Request) -> Response:
        return self._form(request, local_path(query_of(request).get("next")))

    async def _submit(self, request: Request) -> Response:
        form = await form_of(request)
        next_path = local_path(form.get("next"))
        try:
            # Without this, another site could sign a person in as somebody else, and read what they go on to do.
            self._sessions.check_csrf(request, form.get("csrf"), "form")
            if "issuer" in form:
                return await self._leave_for(request, self._issuer(form["issuer"]), next_path)
            token = await self._gateway.tokens.verify(form.get("token", "").strip())
        except (Forbidden, Unauthenticated) as refusal:
            self._refusals.note(request.scope, refusal)
            return self._form(request, next_path, str(refusal))
        return await self._enter(request, await self._grants.sign_in_with_token(token), next_path)

    async def _leave_for(self, request: Request, issuer: IssuerSettings, next_path: str) -> Response:
        attempt = Attempt(issuer.name, next_path)
        try:
            response = redirect(await self._providers.start(issuer, attempt, self._sessions.base(request) + CALLBACK))
        except HttpError as error:
            raise _failed(issuer, error) from None
        sealed = base64url.encode(self._vault.seal(_SEAL, msgspec.msgpack.encode(attempt)))
        self._sessions.set_cookie(request, response, "oidc", sealed, ATTEMPT_LASTS // SECOND)
        return response

    async def _return(self, request: Request) -> Response:
        answer, attempt = query_of(request), self._attempt(request)
        if not attempt or not same(attempt.state, answer.get("state")) or now() > attempt.started_at + ATTEMPT_LASTS:
            return self._form(request, _HOME, "That sign-in has expired, or began in another browser. Try again.")
        issuer = self._issuer(attempt.issuer_name)
        try:
            caller = await self._providers.finish(issuer, attempt, self._sessions.base(request) + CALLBACK, answer)
        except HttpError as error:
            raise _failed(issuer, error) from None
        except Unauthenticated as refusal:
            self._refusals.note(request.scope, refusal)
            return self._form(request, attempt.next_path, str(refusal))
        cookie = await self._grants.sign_in_with_issuer(caller, issuer.issuer)
        response = await self._enter(request, cookie, attempt.next_path)
        self._sessions.set_cookie(request, response, "oidc", "", 0)
        return response

    async def _sign_out(self, request: Request) -> Response:
        form = await form_of(request)
        response = redirect(self._sessions.sign_in_url(request, local_path(form.get("next"))))
        if (session := await self._sessions.session(request)) is None:
            return response
        self._sessions.check_csrf(request, form.get("csrf"))
        await self._grants.end(session.id, "signed_out")
        self._sessions.set_cookie(request, response, "session", "", 0)
        return response

    async def _enter(self, request: Request, cookie: str, next_path: str) -> Response:
        if earlier := await self._sessions.session(request):
            await self._grants.end(earlier.id, "signed_in_again")
        response = redirect(self._sessions.base(request) + next_path)
        self._sessions.set_cookie(request, response, "session", cookie, SESSION_LASTS // SECOND)
        return response

    async def _go_home(self, request: Request) -> Response:
        return redirect(self._sessions.base(request) + _HOME)

    def _form(self, request: Request, next_path: str, problem: str | None = None) -> Response:
        held = self._sessions.cookie(request, "form")
        seed = held or secrets.token_urlsafe(24)
        providers = [issuer.name for issuer in self._gateway.settings.auth.issuers if issuer.client_id]
        values = {"csrf": self._sessions.proof(seed), "next": next_path, "providers": providers, "problem": problem}
        response = page("sign_in", 403 if problem else 200, **values)
        if not held:
            self._sessions.set_cookie(request, response, "form", seed)
        return response

    def _attempt(self, request: Request) -> Attempt | None:
        with suppress(ValueError):
            if plain := self._vault.unseal(_SEAL, base64url.decode(self._sessions.cookie(request, "oidc"))):
                return msgspec.msgpack.decode(plain, type=Attempt)
        return None

    def _issuer(self, name: str) -> IssuerSettings:
        for issuer in self._gateway.settings.auth.issuers:
            if issuer.name == name and issuer.client_id:
                return issuer
        raise Invalid("That provider is not one that the gateway signs people in with.")


def _failed(issuer: IssuerSettings, error: HttpError) -> Unavailable:
    return Unavailable(f"Signing in with {issuer.name} failed. {error}")
