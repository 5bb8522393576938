"""The gateway as the client of an OAuth server. authlib writes the requests, and our own client sends them."""

from __future__ import annotations

import asyncio
import importlib
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlencode

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.issuers import Declined, Document, ask
from isthmus.gateway.clock import MINUTE, SECOND, now
from isthmus.gateway.identity.accounts import Registration, UpstreamToken

RENEW_AHEAD = MINUTE
"""How long before its end a token is renewed, or half its life if that is less."""
_LONGEST_LIFE = 10**10
_SENDABLE = re.compile(r"[\x21-\x7e]+")
_FORM = {"Content-Type": "application/x-www-form-urlencoded"}
_loaded = False


class OAuthClient:
    """Makes requests in the name of one registration. Each method raises `HttpError`."""

    def __init__(self, outbound: Outbound, registration: Registration, ca_file: Path | None = None) -> None:
        self._outbound = outbound
        self._registration = registration
        self._ca_file = ca_file

    async def authorization_url(self, endpoint: str, *, verifier: str, **parameters: str | None) -> str:
        """Where to send a browser for the code flow, with PKCE."""
        await _load_authlib()
        from authlib.oauth2.rfc6749.parameters import prepare_grant_uri
        from authlib.oauth2.rfc7636 import create_s256_code_challenge

        parameters |= {"code_challenge": create_s256_code_challenge(verifier), "code_challenge_method": "S256"}
        return prepare_grant_uri(endpoint, self._registration.client_id, "code", **parameters)

    async def grant(self, grant_type: str, **parameters: str | None) -> Document:
        """The token endpoint's answer. A parameter that is None is left out."""
        await _load_authlib()
        from authlib.oauth2.rfc6749.parameters import prepare_token_request

        body = prepare_token_request(grant_type, "", **parameters)
        return await self._send(self._registration.token_url, body)

    async def token(self, grant_type: str, unstated: int | None, **parameters: str | None) -> UpstreamToken:
        """`unstated` is how long a token is used if the answer does not say. None is until it is refused."""
        asked = now()
        answer = await self.grant(grant_type, **parameters)
        access, kind = answer.get("access_token"), str(answer.get("token_type", "bearer"))
        # Slack gives the kind of its holder here.
        if not isinstance(access, str) or not _SENDABLE.fullmatch(access) or kind.lower() not in ("bearer", "user"):
            raise HttpError("The token endpoint's answer has no Bearer token.")
        refresh = answer.get("refresh_token")
        lasts = _lifetime(answer.get("expires_in")) or unstated or _LONGEST_LIFE * SECOND
        return UpstreamToken(
            access=access,
            refresh=refresh if isinstance(refresh, str) and refresh else parameters.get("refresh_token"),
            renew_at=asked + lasts - min(RENEW_AHEAD, lasts // 2),
            expires_at=asked + lasts,
        )

    async def post(self, url: str, form: Mapping[str, str]) -> Document:
        """For the server's other endpoints, such as those for introspection and revocation."""
        await _load_authlib()
        return await self._send(url, urlencode(form))

    async def _send(self, url: str, body: str) -> Document:
        """With HTTP Basic, which every server must take, and then in the form, which is all that some do."""
        registration = self._registration
        secret = registration.secret or _secret_in(registration.secret_env)
        if registration.method or not secret:
            return await self._send_with(registration.method or "none", secret, url, body)
        try:
            return await self._send_with("client_secret_basic", secret, url, body)
        except Declined as declined:
            if declined.status != 401 and declined.code not in ("invalid_client", "incorrect_client_credentials"):
                raise
        return await self._send_with("client_secret_post", secret, url, body)

    async def _send_with(self, method: str, secret: str | None, url: str, body: str) -> Document:
        from authlib.oauth2.auth import ClientAuth

        registration = self._registration
        if method == "client_secret_basic" and registration.method:
            # Servers built on the MCP SDK register clients so, and want the id in the form as well.
            body += f"&{urlencode({'client_id': registration.client_id})}"
        _, headers, body = ClientAuth(registration.client_id, secret, method).prepare("POST", url, dict(_FORM), body)
        return await ask(
            self._outbound, url, headers, body.encode(), guarded=registration.guarded, ca_file=self._ca_file
        )


async def _load_authlib() -> None:
    """In a thread, since the first import takes a fifth of a second."""
    global _loaded
    if not _loaded:
        await asyncio.to_thread(importlib.import_module, "authlib.oauth2")
        _loaded = True


def _secret_in(variable: str | None) -> str | None:
    if variable is None:
        return None
    if not (secret := os.environ.get(variable, "").strip()):
        raise HttpError(f"{variable} is not set in the gateway's environment.", unsent=True, permanent=True)
    return secret


def _lifetime(stated: object) -> int | None:
    """Some servers send the number as text."""
    try:
        seconds = float(str(stated))
    except ValueError:
        return None
    return int(min(seconds, _LONGEST_LIFE) * SECOND) if math.isfinite(seconds) and seconds > 0 else None
