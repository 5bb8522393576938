"""Connecting an account with the code flow, disconnecting it, and letting the tasks that waited for it go on."""

from __future__ import annotations

import logging
import secrets
from contextlib import suppress
from dataclasses import replace

from msgspec import Struct

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.issuers import NotJson, endpoint
from isthmus.adapters.http.oauth_client import OAuthClient
from isthmus.adapters.oauth.accounts.discovery import find_server
from isthmus.adapters.oauth.accounts.registrations import CALLBACK, Registrations
from isthmus.adapters.oauth.accounts.tokens import CallerTokens
from isthmus.adapters.oauth.forms import Form, same
from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.agents.credential import CardWithCredential
from isthmus.gateway.agents.secrets import cards_with_accounts
from isthmus.gateway.audit.records import Record
from isthmus.gateway.clock import MINUTE, now
from isthmus.gateway.errors import Forbidden, Invalid, Unavailable, Unknown
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.identity.accounts import Account, Registration
from isthmus.gateway.identity.sealed import SealedStore, SealedValues
from isthmus.gateway.identity.vault import Vault
from isthmus.gateway.storage.tasks import Change
from isthmus.gateway.tasks.parts import new_id

log = logging.getLogger(__name__)

ATTEMPT_LASTS = 15 * MINUTE


class _Attempt(Struct, frozen=True, kw_only=True):
    """What is kept while a person is at the remote's sign-in page."""

    state: str
    verifier: str
    redirect_uri: str
    audience: str
    registration: Registration
    issuer: str | None
    """What the answer must name, if it names any."""
    names_issuer: bool
    scope: str | None
    resource: str | None


class Connecting:
    """Whoever calls this has made sure that the person at the browser is `caller`."""

    def __init__(
        self, gateway: Gateway, tokens: CallerTokens, outbound: Outbound, store: SealedStore, vault: Vault
    ) -> None:
        self._gateway = gateway
        self._tokens = tokens
        self._outbound = outbound
        self._registrations = Registrations(outbound, store, vault)
        self._attempts = SealedValues(store, vault, "attempt", _Attempt)
        self._audiences = {card.name: card.audience for card in self.cards()}
        gateway.services.listeners.append(self._check_pause)
        self.close = gateway.home.on_reload(self._check_reload)

    def cards(self) -> list[CardWithCredential]:
        return cards_with_accounts(self._gateway.catalog)

    def card(self, name: str) -> CardWithCredential:
        if card := next((card for card in self.cards() if card.name == name), None):
            return card
        raise Unknown(f'There is no agent named "{name[:100]}" that takes an account.')

    async def begin(self, card: CardWithCredential, caller: str, base: str) -> str:
        """Where to send the browser, which is to come back under `base`."""
        oauth = card.oauth
        assert oauth is not None
        try:
            server = await find_server(self._outbound, card, oauth)
            # The gateway never hears of a server that refuses its client on the sign-in page, only of the next try.
            tried = await self._attempts.get(caller, card.name) is not None
            lacking = await self._tokens.lacking_scopes.get(caller, card.name)
            if lacking:
                server = replace(server, scope=" ".join(dict.fromkeys(f"{server.scope or ''} {lacking}".split())))
            attempt = _Attempt(
                state=f"{card.name}.{secrets.token_urlsafe(24)}",
                verifier=secrets.token_urlsafe(48),
                redirect_uri=base + CALLBACK,
                audience=card.audience,
                registration=await self._registrations.at(server, card, oauth, base, anew=tried),
                issuer=None if oauth.token_url else server.issuer,
                names_issuer=server.metadata.get("authorization_response_iss_parameter_supported") is True,
                scope=server.scope,
                resource=server.resource,
            )
            page = endpoint(server.metadata, "authorization_endpoint")
        except HttpError as error:
            raise _failed(card, error) from None
        await self._attempts.put(caller, card.name, attempt, expires_at=now() + ATTEMPT_LASTS)
        return await OAuthClient(self._outbound, attempt.registration).authorization_url(
            page,
            verifier=attempt.verifier,
            redirect_uri=attempt.redirect_uri,
            state=attempt.state,
            scope=attempt.scope,
            resource=attempt.resource,
            audience=oauth.audience,
            # OpenID Connect gives no refresh token without it.
            prompt="consent" if "offline_access" in (attempt.scope or "").split() else None,
        )

    async def finish(self, caller: str, answer: Form) -> CardWithCredential:
        """`answer` is the query with which the browser came back."""
        name = answer.get("state", "").partition(".")[0]
        stored = await self._attempts.stored(caller, name) if name.isprintable() else None
        if not (stored and same(stored.value.state, answer.get("state"))):
            raise Forbidden("Nothing has changed: that sign-in has expired, is over, or was begun by somebody else.")
        card, attempt = self.card(name), stored.value
        # RFC 9207: one server must not be able to pass off another's answer as its own.
        if attempt.issuer and answer.get("iss", None if attempt.names_issuer else attempt.issuer) != attempt.issuer:
            raise Forbidden("Nothing was connected: the answer came from another issuer.")
        if "code" not in answer:
            raise Invalid(f"Nothing was connected: the sign-in ended with {answer.get('error', 'no code')[:100]}.")
        client = OAuthClient(self._outbound, attempt.registration, card.ca_path)
        if attempt.audience != card.audience or not await self._attempts.delete(caller, name, only=stored):
            raise Invalid("Nothing was connected: that sign-in is out of date. Open the link again.")
        try:
            token = await client.token(
                "authorization_code",
                None,
                code=answer["code"],
                redirect_uri=attempt.redirect_uri,
                code_verifier=attempt.verifier,
                resource=attempt.resource,
            )
        except HttpError as error:
            raise _failed(card, error) from None
        account = Account(
            id=new_id(),
            audience=attempt.audience,
            token=token,
            registration=attempt.registration,
            scope=attempt.scope,
            resource=attempt.resource,
            connected_at=now(),
        )
        await self._tokens.accounts.put(card, caller, account)
        await self._tokens.lacking_scopes.delete(caller, name)
        self._gateway.services.audit(Record("connected", caller, name, detail={"scope": attempt.scope}))
        self._tokens.changes.tell(caller, name)
        await self.resume(card, caller)
        return card

    async def disconnect(self, card: str, caller: str, by: str) -> bool:
        """False if there was no such account. The issuer is told, if it takes revocations."""
        if (account := await self._tokens.accounts.take(card, caller)) is None:
            return False
        await self._tokens.lacking_scopes.delete(caller, card)
        self._gateway.services.audit(Record("disconnected", caller, card, detail={"by": by}))
        self._tokens.changes.tell(caller, card)
        if url := account.registration.revocation_url:
            ca_file = next((each.ca_path for each in self.cards() if each.name == card), None)
            client = OAuthClient(self._outbound, account.registration, ca_file)
            try:
                with suppress(NotJson):
                    await client.post(url, {"token": account.token.refresh or account.token.access})
            except HttpError as error:
                log.warning(
                    'An account for "%s" was deleted, but its issuer did not take the revocation. %s', card, error
                )
        return True

    async def note_token(self, caller: str, issuers_token: str) -> None:
        """Takes an identity provider's token with which a caller has just come, or has just signed in."""
        exchanging = [card for card in self.cards() if card.grant == "exchange"]
        if exchanging and await self._tokens.exchange.note(caller, issuers_token):
            for card in exchanging:
                await self.resume(card, caller)

    async def resume(self, card: CardWithCredential, caller: str) -> None:
        if await self._tokens.is_ready(card, caller):
            await self._gateway.account_waits.resume(caller, card.name)

    def _check_pause(self, change: Change) -> None:
        """The caller may have connected between a task's finding no account and its pause being stored."""
        if not (change.ownership and change.ownership.paused):
            return
        for task in change.tasks.values():
            waiting = task.status.waiting
            if waiting and waiting.account and task.parent_id is None:
                with suppress(Unknown):
                    self._gateway.services.in_background(self.resume(self.card(waiting.account), task.caller.name))

    def _check_reload(self, catalog: Catalog) -> None:
        """Tasks that wait for an account which can no longer be connected go on, and end saying so."""
        before, self._audiences = self._audiences, {card.name: card.audience for card in cards_with_accounts(catalog)}
        for name in before:
            if self._audiences.get(name) != before[name]:
                self._gateway.services.in_background(self._gateway.account_waits.resume(None, name))


def _failed(card: CardWithCredential, error: HttpError) -> Unavailable:
    return Unavailable(f'Connecting an account for "{card.name}" failed. {error}')
