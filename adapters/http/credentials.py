"""The credentials that a card presents to its remote. A caller's own token is never among them."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable
from typing import Protocol

from msgspec.structs import replace

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.issuers import discover, endpoint
from isthmus.adapters.http.oauth_client import OAuthClient
from isthmus.gateway.agents.credential import CALLER_HEADER, CardWithCredential, OAuth
from isthmus.gateway.background import Shared
from isthmus.gateway.clock import MINUTE, SECOND, now
from isthmus.gateway.errors import Stopped
from isthmus.gateway.identity.accounts import Account, Registration, UpstreamToken
from isthmus.gateway.identity.callers import Caller

UNSTATED_LIFETIME = 5 * MINUTE
RETRY_AFTER = 5 * SECOND


class CallerCredentials(Protocol):
    """What is presented to a remote for one caller. Each method raises `Stopped`, and may raise `NotConnected`."""

    async def account(self, card: CardWithCredential, caller: Caller | None, refused: str | None = None) -> Account:
        """With a token that can be sent now, and that is not the one which the remote has just `refused`."""

    async def ask_for_scope(self, card: CardWithCredential, caller: Caller, scope: str) -> None:
        """Raises `NotConnected` if connecting again could get the scope."""

    async def jwt(self, card: CardWithCredential, caller: Caller) -> str: ...

    def on_change(self, callback: Callable[[str, str], None]) -> Callable[[], None]:
        """Tells the caller's name and the card's when an account is connected or disconnected through this process."""


class Credentials:
    """Gets and renews what remotes are sent."""

    def __init__(self, outbound: Outbound, callers: CallerCredentials | None = None) -> None:
        """Without `callers` it serves only the cards that do not tell callers apart."""
        self.outbound = outbound
        self._callers = callers
        self._held: dict[OAuth, UpstreamToken] = {}
        self._renewals: Shared[UpstreamToken] = Shared()
        self._sent: dict[tuple[str, str | None], tuple[str, ...]] = {}

    @property
    def callers(self) -> CallerCredentials:
        assert self._callers is not None
        return self._callers

    def on_change(self, callback: Callable[[str, str], None]) -> Callable[[], None]:
        return self._callers.on_change(callback) if self._callers else lambda: None

    def missing(self, card: CardWithCredential) -> str | None:
        for variable in _variables(card):
            value = os.environ.get(variable, "").strip()
            if not value:
                return f'"{card.name}" needs a credential. Set {variable} in the environment that Isthmus starts in.'
            if not value.isprintable():
                return f'"{card.name}" cannot send {variable}: it has a line break or an invisible character in it.'
        return None

    async def identity(self, card: CardWithCredential, caller: Caller | None) -> Hashable:
        """Who the remote takes a request to come from. Sessions and lists are shared only within one identity."""
        if not card.per_caller:
            return None
        account = await self.callers.account(card, caller) if card.has_accounts else None
        return caller and (caller.name, caller.groups if card.identify_caller else None, account and account.id)

    async def headers(self, card: CardWithCredential, caller: Caller | None) -> dict[str, str]:
        """Those that hold secrets, with names in lower case. Raises `Stopped`."""
        token = await self.token(card, caller)
        headers = {name.lower(): os.environ[variable].strip() for name, variable in (card.headers_env or {}).items()}
        if token:
            headers["authorization"] = f"Bearer {token}"
        if token and card.oauth and token not in (sent := self.sent_tokens(card, caller)):
            self._sent[_holder(card, caller)] = (token, *sent[:1])
        if card.identify_caller and caller:
            headers[CALLER_HEADER.lower()] = await self.callers.jwt(card, caller)
        return headers

    def sent_tokens(self, card: CardWithCredential, caller: Caller | None) -> tuple[str, ...]:
        """The latest ones from an OAuth server, to be redacted should the remote repeat one."""
        return self._sent.get(_holder(card, caller), ())

    async def token(self, card: CardWithCredential, caller: Caller | None = None) -> str | None:
        """The Bearer token to send now, if the card has one. Raises `Stopped`."""
        if lack := self.missing(card):
            raise Stopped("error", lack)
        if (oauth := card.oauth) is None:
            return os.environ[card.token_env].strip() if card.token_env else None
        if card.has_accounts:
            return (await self.callers.account(card, caller)).token.access
        held = self._held.get(oauth)
        if held and now() < held.renew_at:
            return held.access
        try:
            return (await self._renewals.run(oauth, lambda: self._renew(card, oauth))).access
        except HttpError as error:
            if held and now() < held.expires_at:
                self._held[oauth] = replace(held, renew_at=min(now() + RETRY_AFTER, held.expires_at))
                return held.access
            raise no_token(card, error) from None

    async def replace_token(self, card: CardWithCredential, caller: Caller | None, refused: str) -> None:
        """Call on a 401 for a card with `oauth`, so that asking again gives another token. Raises `Stopped`."""
        if card.has_accounts:
            await self.callers.account(card, caller, refused)
        elif card.oauth in self._held and self._held[card.oauth].access == refused:
            del self._held[card.oauth]

    async def _renew(self, card: CardWithCredential, oauth: OAuth) -> UpstreamToken:
        client = OAuthClient(self.outbound, await named_registration(self.outbound, card, oauth), card.ca_path)
        terms = {"scope": oauth.scope, "resource": oauth.resource, "audience": oauth.audience}
        token = self._held[oauth] = await client.token("client_credentials", UNSTATED_LIFETIME, **terms)
        return token


async def named_registration(outbound: Outbound, card: CardWithCredential, oauth: OAuth) -> Registration:
    """For a card that names its client, and its issuer or token endpoint. Raises `HttpError`."""
    url = oauth.token_url or endpoint(
        await discover(outbound, oauth.issuer or "", ca_file=card.ca_path), "token_endpoint"
    )
    return Registration(client_id=oauth.client_id or "", token_url=url, secret_env=oauth.client_secret_env)


def no_token(card: CardWithCredential, error: HttpError) -> Stopped:
    return Stopped("error", f'"{card.name}" could not get a token for its remote. {error}')


def _variables(card: CardWithCredential) -> list[str]:
    own = card.oauth.client_secret_env if card.oauth else card.token_env
    return [*([own] if own else ()), *(card.headers_env or {}).values()]


def _holder(card: CardWithCredential, caller: Caller | None) -> tuple[str, str | None]:
    return card.name, caller.name if caller and card.has_accounts else None
