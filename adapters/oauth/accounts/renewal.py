"""Callers' stored accounts, and the renewal of their tokens by one process at a time."""

from __future__ import annotations

import asyncio
from functools import partial

from msgspec.structs import replace

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.credentials import RETRY_AFTER, no_token
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.issuers import Declined
from isthmus.adapters.http.oauth_client import OAuthClient
from isthmus.gateway.agents.credential import CardWithCredential
from isthmus.gateway.background import Shared
from isthmus.gateway.clock import SECOND, now
from isthmus.gateway.identity.accounts import Account
from isthmus.gateway.identity.recent import Recent
from isthmus.gateway.identity.sealed import SealedStore, SealedValues, Stored
from isthmus.gateway.identity.vault import Vault
from isthmus.gateway.jobs.journal import retry_while_unavailable

CLAIM_LASTS = 30 * SECOND
"""Longer than a request for a token can take."""
_POLL_SECONDS = 0.05
_ENDED = ("invalid_grant", "bad_refresh_token", "invalid_refresh_token")
_PASSING = ("server_error", "temporarily_unavailable", "slow_down")


class StoredAccounts:
    """Many servers take a refresh token once, and end the whole grant if they see it again."""

    def __init__(self, outbound: Outbound, store: SealedStore, vault: Vault) -> None:
        self._outbound = outbound
        self._values = SealedValues(store, vault, "account", Account)
        self._recent: Recent[Stored[Account] | None] = Recent()
        self._renewals: Shared[Account | None] = Shared()
        self._resting: dict[str, int] = {}
        """Until when each card's issuer, having failed, is not asked for tokens that can wait."""

    async def get(self, card: CardWithCredential, caller: str) -> Account | None:
        """As it is stored, expired or not. An absence is not remembered, so a new account counts at once."""
        look_up = partial(self._values.stored, caller, card.name)
        stored = await self._recent.get((caller, card.name), look_up) or await look_up()
        return stored.value if stored and stored.value.audience == card.audience else None

    async def all(self, caller: str | None) -> list[tuple[str, str, Account]]:
        """Each caller's name, card's name and account."""
        found = [(owner, card, await self._values.get(owner, card)) for owner, card in await self._values.names(caller)]
        return [(owner, card, account) for owner, card, account in found if account]

    async def put(self, card: CardWithCredential, caller: str, account: Account) -> None:
        await self._values.put(caller, card.name, account)
        self.forget_recent()

    async def take(self, card: str, caller: str) -> Account | None:
        """Deletes it."""
        account = await self._values.get(caller, card)
        await self._values.delete(caller, card)
        self.forget_recent()
        return account

    def forget_recent(self) -> None:
        self._recent = Recent()

    async def renewed(self, card: CardWithCredential, caller: str, old: Account, *, refused: bool) -> Account | None:
        """The account with a newer token than `old`. None, and deleted, if its grant has ended. Raises `Stopped`."""
        still_good = not refused and now() < old.token.expires_at
        if still_good and (old.token.refresh is None or now() < self._resting.get(card.name, 0)):
            return old
        try:
            return await self._renewals.run((caller, card.name, old.token), lambda: self._renew(card, caller, old))
        except HttpError as error:
            self._resting[card.name] = now() + RETRY_AFTER
            if still_good:
                return old
            raise no_token(card, error) from None

    async def close(self) -> None:
        """A new refresh token that was not stored would be lost for good."""
        await asyncio.gather(*self._renewals.running.values(), return_exceptions=True)

    async def _renew(self, card: CardWithCredential, caller: str, old: Account) -> Account | None:
        try:
            while (stored := await self._values.stored(caller, card.name)) and stored.value.token == old.token:
                if await self._values.claim(caller, card.name, stored, now() + CLAIM_LASTS):
                    await self._refresh(card, caller, stored)
                else:
                    await asyncio.sleep(_POLL_SECONDS)
        finally:
            self.forget_recent()
        return stored.value if stored and stored.value.audience == old.audience else None

    async def _refresh(self, card: CardWithCredential, caller: str, stored: Stored[Account]) -> None:
        """Replaces the account or deletes it, unless it has been disconnected meanwhile."""
        account, values = stored.value, self._values
        if account.token.refresh is None:
            await values.delete(caller, card.name, only=stored)
            return
        client = OAuthClient(self._outbound, account.registration, card.ca_path)
        try:
            token = await client.token(
                "refresh_token", None, refresh_token=account.token.refresh, resource=account.resource
            )
        except HttpError as error:
            if not _has_ended(error, account):
                await values.release(caller, card.name, stored)
                raise
            await values.delete(caller, card.name, only=stored)
        else:
            await retry_while_unavailable(
                lambda: values.put(caller, card.name, replace(account, token=token), replacing=stored)
            )


def _has_ended(error: HttpError, account: Account) -> bool:
    """A client secret that the operator has set wrongly must not cost everybody their accounts."""
    if not isinstance(error, Declined):
        return False
    if error.status == 401 or error.code in ("invalid_client", "unauthorized_client"):
        registered_itself = account.registration.method is not None
        return registered_itself or error.code in _ENDED or not (error.code or account.registration.secret_env)
    # Servers differ in the code that they give for a grant that is gone.
    return error.code in _ENDED or (error.status in (400, 403) and error.code not in _PASSING)
