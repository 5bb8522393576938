"""Making, listing and revoking tokens."""

from __future__ import annotations

from typing import Annotated

import msgspec

from isthmus.adapters.operations.operation import Operation, Stores
from isthmus.gateway.audit.records import Record
from isthmus.gateway.clock import DAY, SECOND, iso
from isthmus.gateway.config.problems import quoted, suggestion
from isthmus.gateway.errors import Forbidden, Invalid
from isthmus.gateway.identity.callers import Caller, Role
from isthmus.gateway.json import Json
from isthmus.gateway.names import card_of

LONGEST_SECONDS = 1000 * 365 * DAY // SECOND


def _require_admin(viewer: Caller) -> None:
    # One that is limited could otherwise make itself a token that is not.
    if not viewer.admin or viewer.agents is not None:
        raise Forbidden("Managing tokens needs an admin's token that is not limited to some agents.")


class CreateToken(Operation[Stores], frozen=True, kw_only=True):
    """Makes a token, whose secret is in this answer and nowhere else."""

    method = "POST"
    path = "/operations/tokens"

    name: str
    agents: tuple[str, ...] | None = None
    groups: tuple[str, ...] = ()
    admin: bool = False
    role: Role | None = None
    as_agent: str | None = None
    expires_in_seconds: Annotated[int, msgspec.Meta(ge=1, le=LONGEST_SECONDS)] | None = None

    async def perform(self, source: Stores, viewer: Caller) -> Json:
        _require_admin(viewer)
        self._check()
        warnings = self._warnings(source)
        scope = () if self.as_agent else self.agents
        caller = Caller(self.name, self.groups, self.admin, scope, self.as_agent, role=self.role)
        secret = await source.tokens.create(caller, self.expires_in_seconds and self.expires_in_seconds * SECOND)
        assert secret is not None
        rights = {key: value for key, value in msgspec.to_builtins(self).items() if value and key != "name"}
        detail = {"token": await source.tokens.id_of(secret), "by": viewer.name, **rights}
        await source.trail.append([Record("token_created", self.name, detail=detail)])
        return {"token": secret, "warnings": warnings}

    def _check(self) -> None:
        if self.agents == ():
            raise Invalid("--agents names no agent. Leave it out for a token that may use them all.")
        if self.as_agent is not None and (self.agents or self.groups or self.admin or self.role):
            raise Invalid(
                "An agent's key opens only the model endpoint, so it takes no --agents, --group, --role or --admin."
            )
        if self.role and (self.groups or self.admin):
            raise Invalid("A token with a role only reads, so it takes no --group or --admin.")
        if self.role == "finance" and self.agents:
            raise Invalid("The role finance reads all spend, so it takes no --agents.")

    def _warnings(self, source: Stores) -> list[str]:
        cards = source.home.catalog.cards
        if self.as_agent is None:
            scopes = {pattern: Caller(self.name, agents=(card_of(pattern),)) for pattern in self.agents or ()}
            return [f'no card fits "{each}" yet.' for each in scopes if not any(map(scopes[each].in_scope, cards))]
        if (card := cards.get(self.as_agent)) is None:
            raise Invalid(f"There is no card named {quoted(self.as_agent)}.{suggestion(self.as_agent, cards)}")
        return [] if card.metering else [f'the key opens nothing until {card.file} is an a2a card with "metered".']


class ListTokens(Operation[Stores], frozen=True, kw_only=True):
    """Every token, without its secret."""

    path = "/operations/tokens"

    async def perform(self, source: Stores, viewer: Caller) -> Json:
        _require_admin(viewer)
        shown = [
            {
                "id": token.id,
                "caller": token.caller.name,
                "status": token.status,
                "admin": token.caller.admin,
                "role": token.caller.role,
                "groups": token.caller.groups,
                "agents": token.caller.agents,
                "as_agent": token.caller.as_agent,
                "created_at": iso(token.created_at),
                "expires_at": token.expires_at and iso(token.expires_at),
                "last_used_at": token.used_at and iso(token.used_at),
            }
            for token in await source.tokens.all()
        ]
        return {"tokens": shown}


class ListGrants(Operation[Stores], frozen=True, kw_only=True):
    """The OAuth clients and browsers that people have signed in."""

    path = "/operations/grants"

    async def perform(self, source: Stores, viewer: Caller) -> Json:
        _require_admin(viewer)
        shown = [
            {
                "id": grant.id,
                "caller": grant.caller.name,
                "client": grant.consent.client_name if grant.consent else None,
                "resource": grant.consent.resource if grant.consent else "console",
                "signed_in_with": grant.basis.token_id or grant.basis.issuer,
                "created_at": iso(grant.created_at),
                "expires_at": iso(grant.expires_at),
            }
            for grant in await source.grants.live()
        ]
        return {"grants": shown}


class Revoke(Operation[Stores], frozen=True, kw_only=True):
    """Revokes a token or a grant, or all of a caller's."""

    method = "POST"
    path = "/operations/tokens/revoke"

    which: str
    """A token, a token's or a grant's id, or a caller's name."""

    async def perform(self, source: Stores, viewer: Caller) -> Json:
        _require_admin(viewer)
        if not self.which.isprintable():
            raise Invalid("A token, an id or a name must be printable text.")
        target = await source.tokens.id_of(self.which) or await source.grants.id_of(self.which) or self.which
        grants = [(grant.id, grant.caller.name) for grant in await source.grants.revoke(target)]
        try:
            tokens = [(token.id, token.caller.name) for token in await source.tokens.revoke(target)]
        except Invalid:
            if not grants:
                raise
            tokens = []
        ended = [("token", *each) for each in tokens] + [("grant", *each) for each in grants]
        await source.trail.append(
            [Record("revoked", caller, detail={what: name, "by": viewer.name}) for what, name, caller in ended]
        )
        return {"revoked": [{"id": name, "caller": caller} for _, name, caller in ended]}
