"""Forms that arrived after their sign-in had ended, kept until the same person is back."""

from __future__ import annotations

import secrets
from contextlib import suppress

import msgspec
from msgspec import Struct

from isthmus.adapters.http import base64url
from isthmus.gateway.clock import DAY, now
from isthmus.gateway.identity.sealed import SealedValues
from isthmus.gateway.identity.vault import Vault

TICKET_LASTS = 7 * DAY
DRAFT_LASTS = DAY
MOST_DRAFTS = 20
_SEAL = "console forms"


class Ticket(Struct, frozen=True, array_like=True):
    """One showing of a page's forms. Sealed, it proves whom they were shown to, so a stranger can store nothing."""

    viewer: str
    id: str
    issued_at: int


class Draft(Struct, frozen=True):
    """The fields of a form that was not acted on."""

    fields: dict[str, str]


class Drafts:
    """Issues tickets, and keeps a draft under its ticket's id."""

    def __init__(self, stored: SealedValues[Draft], vault: Vault) -> None:
        self._stored = stored
        self._vault = vault

    def issue(self, viewer: str) -> str:
        ticket = Ticket(viewer, secrets.token_hex(12), now())
        return base64url.encode(self._vault.seal(_SEAL, msgspec.json.encode(ticket)))

    def read(self, sealed: str) -> Ticket | None:
        with suppress(ValueError):
            if plain := self._vault.unseal(_SEAL, base64url.decode(sealed)):
                ticket = msgspec.json.decode(plain, type=Ticket)
                return ticket if now() < ticket.issued_at + TICKET_LASTS else None
        return None

    async def keep(self, ticket: Ticket, fields: dict[str, str]) -> None:
        others = [name for _, name in await self._stored.names(ticket.viewer) if name != ticket.id]
        for name in others[MOST_DRAFTS - 1 :]:
            await self.drop(ticket.viewer, name)
        await self._stored.put(ticket.viewer, ticket.id, Draft(fields), expires_at=now() + DRAFT_LASTS)

    async def get(self, viewer: str, draft_id: str) -> Draft | None:
        return await self._stored.get(viewer, draft_id) if draft_id.isalnum() else None

    async def drop(self, viewer: str, draft_id: str) -> None:
        await self._stored.delete(viewer, draft_id)
