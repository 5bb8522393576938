"""The cookies of a browser that is signed in, or is signing in."""

from __future__ import annotations

import hmac
from collections.abc import Callable
from functools import partial
from typing import Literal
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import Response

from isthmus.adapters.http.site import base_url
from isthmus.adapters.oauth.forms import same, with_query
from isthmus.gateway.config.settings import Settings
from isthmus.gateway.errors import Forbidden, Unauthenticated
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.identity.grants import Grant, Grants
from isthmus.gateway.identity.vault import Vault

Cookie = Literal["session", "form", "oidc"]

SIGN_IN = "/oauth/sign-in"
SIGN_OUT = "/oauth/sign-out"
ACCOUNTS = "/oauth/accounts"


class CookieSessions:
    """Browser sessions, kept in cookies."""

    def __init__(self, grants: Grants, vault: Vault, settings: Callable[[], Settings]) -> None:
        self._grants = grants
        self._settings = settings
        self._csrf_key = vault.derive("csrf")
        # Cookies ignore ports, so two gateways on one machine need different names.
        self._suffix = vault.derive("cookie names").hex()[:8]

    async def session(self, request: HTTPConnection) -> Grant | None:
        cookie = self.cookie(request, "session")
        try:
            return await self._grants.verify(cookie, "cookie") if cookie else None
        except Unauthenticated:
            return None

    async def caller(self, request: HTTPConnection) -> Caller | None:
        if (session := await self.session(request)) is None:
            return None
        recheck = partial(self._grants.verify, self.cookie(request, "session"), "cookie")
        request.scope["open_request"].rests_on(session.id, recheck)
        return session.caller

    def csrf_token(self, request: HTTPConnection) -> str:
        return self.proof(self.cookie(request, "session"))

    def check_csrf(self, request: HTTPConnection, submitted: str | None, cookie: Cookie = "session") -> None:
        value = self.cookie(request, cookie)
        # A page on another port or subdomain can plant a cookie of its own, but cannot forge this header.
        own = request.headers.get("sec-fetch-site", "none") in ("same-origin", "none")
        if not (value and own and same(self.proof(value), submitted)):
            raise Forbidden("This form has expired, or did not come from the gateway. Load the page again.")

    def proof(self, cookie: str) -> str:
        return hmac.digest(self._csrf_key, cookie.encode(errors="replace"), "sha256").hex()

    def sign_in_url(self, request: HTTPConnection, next_path: str) -> str:
        return with_query(self.base(request) + SIGN_IN, {"next": next_path})

    def sign_out_url(self, request: HTTPConnection) -> str:
        return self.base(request) + SIGN_OUT

    def accounts_url(self, request: HTTPConnection) -> str:
        return self.base(request) + ACCOUNTS

    def base(self, request: HTTPConnection) -> str:
        return base_url(request, self._settings())

    def cookie(self, request: HTTPConnection, cookie: Cookie) -> str:
        return request.cookies.get(self._place(request, cookie)[0], "")

    def set_cookie(
        self, request: HTTPConnection, response: Response, cookie: Cookie, value: str, seconds: int | None = None
    ) -> None:
        """Lax rather than Strict: a person comes to the consent page, and back from an issuer, from another site."""
        name, path, secure = self._place(request, cookie)
        response.set_cookie(name, value, seconds, path=path, secure=secure, httponly=True, samesite="lax")

    def _place(self, request: HTTPConnection, cookie: Cookie) -> tuple[str, str, bool]:
        base = urlsplit(self.base(request))
        secure = base.scheme == "https"
        prefix = "" if not secure else "__Secure-" if base.path else "__Host-"
        return f"{prefix}isthmus_{cookie}_{self._suffix}", base.path or "/", secure
