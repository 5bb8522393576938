"""Telling the three kinds of Bearer token apart."""

from adapters.http.site import MCP_PATH
from adapters.oauth.issuers import Issuers
from gateway.errors import Unauthenticated
from gateway.identity.callers import Caller
from gateway.identity.grants import ACCESS_PREFIX, Grants
from gateway.identity.tokens import PREFIX, Tokens


class Bearers:
    def __init__(self, tokens: Tokens, grants: Grants, issuers: Issuers) -> None:
        self._tokens = tokens
        self._grants = grants
        self._issuers = issuers

    async def authenticate(self, token: str, resource: str) -> Caller:
        if not token.startswith(PREFIX):
            return await self._issuers.verify(token)
        if not token.startswith(ACCESS_PREFIX):
            return (await self._tokens.verify(token)).caller
        grant = await self._grants.verify(token, "access")
        # A grant for the whole gateway covers its MCP endpoint.
        if not grant.consent or grant.consent.resource not in (resource, resource.removesuffix(MCP_PATH)):
            raise Unauthenticated("The token was issued for another resource.")
        return grant.caller
