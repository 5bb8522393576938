"""Requests to a card's remote, with the card's headers and credentials, for one caller."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from functools import partial

from isthmus.adapters.http.challenges import challenge_of, stated_cause
from isthmus.adapters.http.client import Response
from isthmus.adapters.http.credentials import Credentials
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.x402 import DEMAND_HEADER, Demand, from_header
from isthmus.gateway.agents.credential import CardWithCredential
from isthmus.gateway.errors import NotConnected
from isthmus.gateway.identity.callers import Caller

_CAUSE_SECONDS = 1
_CAUSE_BYTES = 8192


class Refused(HttpError):
    """The remote answered 401 or 403. The message, which starts with a verb, gives its cause and no secret."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message, unsent=True, permanent=True)
        self.status = status


class Access:
    """Sends one card's requests. `caller` counts only for a card that tells callers apart."""

    def __init__(self, credentials: Credentials, card: CardWithCredential, caller: Caller | None) -> None:
        self.lack: NotConnected | None = None
        """Why the latest request was not answered, if that was for want of an account."""
        self._credentials = credentials
        self._card = card
        self._caller = caller
        self._plain = {name.lower(): value for name, value in (card.headers or {}).items()}

    async def request(
        self,
        held: AsyncExitStack,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None,
        *,
        max_bytes: int,
        limit_name: str,
        idle_seconds: float,
        total_seconds: float | None = None,
    ) -> Response:
        """A response that is open until `held` closes. Raises `Refused`, any other `HttpError`, or `Stopped`.

        A token that the remote does not take is replaced, once. A POST that is answered with 402 raises `Demand`.
        """
        own = self._plain | {name.lower(): value for name, value in headers.items()}
        send = partial(
            self._credentials.outbound.request,
            method,
            url,
            body=body,
            guarded=False,
            ca_file=self._card.ca_path,
            max_bytes=max_bytes,
            limit_name=limit_name,
            idle_seconds=idle_seconds,
            total_seconds=total_seconds,
        )
        try:
            response = await self._answered(held, lambda secrets: send(own | secrets))
        except NotConnected as lack:
            self.lack = lack
            raise
        self.lack = None
        if response.status == 402 and method == "POST":
            raise Demand(self._card, from_header(response.headers.get(DEMAND_HEADER)))
        return response

    async def _answered(
        self, held: AsyncExitStack, send: Callable[[dict[str, str]], AbstractAsyncContextManager[Response]]
    ) -> Response:
        card, may_replace = self._card, self._card.oauth is not None
        while True:
            secrets = await self._credentials.headers(card, self._caller)
            response = await held.enter_async_context(send(secrets))
            if response.status not in (401, 403):
                return response
            refusal = await self._refusal(response, secrets)
            if response.status == 403 or not may_replace:
                raise refusal
            may_replace = False
            await held.aclose()
            try:
                await self._credentials.replace_token(
                    card, self._caller, secrets["authorization"].removeprefix("Bearer ")
                )
            except NotConnected as lack:
                raise NotConnected(lack.card, f"{lack.why} The remote {refusal}", url=lack.url) from None

    async def _refusal(self, response: Response, secrets: Mapping[str, str]) -> Refused:
        card, challenge = self._card, challenge_of(response.headers)
        if card.grant == "user" and self._caller and challenge.get("error") == "insufficient_scope":
            await self._credentials.callers.ask_for_scope(card, self._caller, challenge.get("scope", ""))
        body = b""
        with suppress(HttpError, TimeoutError):
            async with asyncio.timeout(_CAUSE_SECONDS):
                body = await response.chunk()
        sent = [value.removeprefix("Bearer ") for value in secrets.values()]
        cause = stated_cause(response.headers, body[:_CAUSE_BYTES], sent)
        how = f"HTTP {response.status}: {cause}" if cause else f"HTTP {response.status}"
        if card.has_accounts:
            return Refused(f"refused the caller's account ({how}).", response.status)
        if secrets:
            return Refused(f"refused the credential that {card.file} gives it ({how}).", response.status)
        keys = (
            '"oauth: {grant: user}" or "token_env"'
            if "resource_metadata" in challenge
            else '"token_env", "headers_env" or "oauth"'
        )
        return Refused(f"wants a credential ({how}). Add {keys} to {card.file}.", response.status)
