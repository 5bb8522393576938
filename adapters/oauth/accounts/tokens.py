"""What a remote is sent for one caller."""

from __future__ import annotations

import secrets
from collections.abc import Callable

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.credentials import no_token
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.oauth.accounts.exchange import TokenExchange, check_issuer
from isthmus.adapters.oauth.accounts.links import Links
from isthmus.adapters.oauth.accounts.renewal import StoredAccounts
from isthmus.gateway.agents.credential import CardWithCredential
from isthmus.gateway.background import Shared
from isthmus.gateway.clock import DAY, SECOND, now
from isthmus.gateway.errors import NotConnected, Stopped, Unavailable
from isthmus.gateway.home.live import Home
from isthmus.gateway.identity.accounts import Account
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.identity.sealed import SealedStore, SealedValues
from isthmus.gateway.identity.signing import SigningKeys
from isthmus.gateway.identity.vault import Vault
from isthmus.gateway.signals import Listeners

JWT_SECONDS = 60
_LONGEST_SCOPE = 1000


class CallerTokens:
    """The `CallerCredentials` of a running gateway."""

    def __init__(
        self, home: Home, outbound: Outbound, store: SealedStore, vault: Vault, keys: SigningKeys, links: Links
    ) -> None:
        self.accounts = StoredAccounts(outbound, store, vault)
        self.exchange = TokenExchange(outbound, store, vault)
        self.lacking_scopes = SealedValues(store, vault, "scope", str)
        """What to ask for the next time that a caller connects."""
        self.changes: Listeners[[str, str]] = Listeners()
        self._home = home
        self._keys = keys
        self._links = links
        self._exchanges: Shared[Account] = Shared()

    def on_change(self, callback: Callable[[str, str], None]) -> Callable[[], None]:
        return self.changes.add(callback)

    async def account(self, card: CardWithCredential, caller: Caller | None, refused: str | None = None) -> Account:
        if caller is None:
            raise NotConnected(card.name, f'"{card.name}" is used with each caller\'s own account.')
        try:
            account = await self.accounts.get(card, caller.name)
            if account and account.token.access != refused and now() < account.token.renew_at:
                return account
            if account is None:
                self._check_unchanged(card)
            if card.grant == "exchange":
                usable = account if account and account.token.access != refused else None
                return await self._exchanges.run(
                    (caller.name, card.audience, card.name), lambda: self._exchanged(card, caller, usable)
                )
            return await self._renewed(card, caller, account, refused)
        except Unavailable as away:
            raise Stopped("error", f'The caller\'s account for "{card.name}" cannot be read now. {away}') from None

    async def is_ready(self, card: CardWithCredential, caller: str) -> bool:
        """Whether a task that waits for the caller's account can go on."""
        if card.grant == "exchange":
            return await self.exchange.subject_token(caller) is not None
        return bool(await self.accounts.get(card, caller)) and not await self.lacking_scopes.get(caller, card.name)

    async def ask_for_scope(self, card: CardWithCredential, caller: Caller, scope: str) -> None:
        account = await self.accounts.get(card, caller.name)
        asked = (account.scope or "").split() if account else []
        if len(scope) > _LONGEST_SCOPE or not scope.isprintable() or set(scope.split()) <= set(asked):
            return
        earlier = await self.lacking_scopes.get(caller.name, card.name) or ""
        wanted = " ".join(dict.fromkeys([*asked, *earlier.split(), *scope.split()]))[: 4 * _LONGEST_SCOPE]
        await self.lacking_scopes.put(caller.name, card.name, wanted, expires_at=now() + 30 * DAY)
        raise self._links.needed(card.name, caller.name, f'"{card.name}" needs more access to your account.')

    async def jwt(self, card: CardWithCredential, caller: Caller) -> str:
        issued = now() // SECOND
        claims = {"iss": self._links.own_url or "isthmus", "sub": caller.name, "aud": card.url, "groups": caller.groups}
        try:
            return await self._keys.jwt(
                claims | {"iat": issued, "exp": issued + JWT_SECONDS, "jti": secrets.token_hex(12)}
            )
        except Unavailable as away:
            raise Stopped("error", f'The caller cannot be named to "{card.name}" now. {away}') from None

    def _check_unchanged(self, card: CardWithCredential) -> None:
        """A task keeps the card that it began with, and accounts are connected only for the one in the home."""
        current = self._home.catalog.card(card.name)
        if not (isinstance(current, CardWithCredential) and current.audience == card.audience):
            raise Stopped("error", f'"{card.name}" has been changed or removed since the task began. Send it again.')

    async def _renewed(
        self, card: CardWithCredential, caller: Caller, account: Account | None, refused: str | None
    ) -> Account:
        if account is None:
            raise self._links.needed(card.name, caller.name, f'"{card.name}" needs your own account.')
        if renewed := await self.accounts.renewed(card, caller.name, account, refused=account.token.access == refused):
            return renewed
        self.changes.tell(caller.name, card.name)
        raise self._links.needed(card.name, caller.name, f'Your account for "{card.name}" has expired or been revoked.')

    async def _exchanged(self, card: CardWithCredential, caller: Caller, old: Account | None) -> Account:
        assert card.oauth is not None
        check_issuer(card, card.oauth, caller, self._home.catalog.settings.auth.issuers)
        still_good = old if old and now() < old.token.expires_at else None
        if (subject := await self.exchange.subject_token(caller.name)) is None:
            if still_good:
                return still_good
            why = f'"{card.name}" needs a current token of yours from the identity provider, to exchange for its own.'
            raise self._links.needed(card.name, caller.name, why)
        try:
            account = await self.exchange.account(card, card.oauth, subject)
        except HttpError as error:
            if still_good and not error.permanent:
                return still_good
            raise no_token(card, error) from None
        await self.accounts.put(card, caller.name, account)
        return account
