"""Telling the three kinds of Bearer token apart."""

from functools import partial

from isthmus.adapters.http.open_requests import Check
from isthmus.adapters.http.site import MCP_PATH
from isthmus.adapters.oauth.issuers import Issuers
from isthmus.gateway.errors import Unauthenticated
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.identity.grants import ACCESS_PREFIX, Grants
from isthmus.gateway.identity.tokens import PREFIX, Tokens


class Bearers:
    """Finds the caller behind a Bearer token of any kind."""

    def __init__(self, tokens: Tokens, grants: Grants, issuers: Issuers) -> None:
        self._tokens = tokens
        self._grants = grants
        self._issuers = issuers

    async def authenticate(self, token: str, resource: str) -> tuple[Caller, Check]:
        if not token.startswith(PREFIX):
            return await self._issuers.verify(token), partial(self._issuers.verify, token)
        if not token.startswith(ACCESS_PREFIX):
            return (await self._tokens.verify(token)).caller, partial(self._tokens.verify, token)
        grant = await self._grants.verify(token, "access")
        # A grant for the whole gateway covers its MCP endpoint.
        if not grant.consent or grant.consent.resource not in (resource, resource.removesuffix(MCP_PATH)):
            raise Unauthenticated("The token was issued for another resource.")
        # A client cannot renew the token of a call in progress, so the call rests on the grant.
        return grant.caller, partial(self._grants.confirm, grant.id)
