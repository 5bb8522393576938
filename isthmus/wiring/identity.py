"""Who is let in."""

from starlette.routing import Route
from starlette.types import ASGIApp

from isthmus.adapters.http.gate import Gate
from isthmus.adapters.http.jwks import jwks_route
from isthmus.adapters.http.open_requests import Check, OpenRequests
from isthmus.adapters.http.refusals import Refusals
from isthmus.adapters.http.site import MCP_PATH, Site
from isthmus.adapters.oauth.accounts.pages import AccountPages
from isthmus.adapters.oauth.bearers import Bearers
from isthmus.adapters.oauth.clients import Clients
from isthmus.adapters.oauth.consent import Authorization
from isthmus.adapters.oauth.endpoints import Endpoints
from isthmus.adapters.oauth.issuers import Issuers
from isthmus.adapters.oauth.metadata import metadata_routes
from isthmus.adapters.oauth.oidc import Providers
from isthmus.adapters.oauth.sessions import CookieSessions
from isthmus.adapters.oauth.sign_in import SignIn
from isthmus.adapters.operations.operation import Stores
from isthmus.adapters.store.audit import AuditRows
from isthmus.adapters.store.oauth import ClientRows, GrantRows
from isthmus.gateway.audit.sign_ins import audit_grants
from isthmus.gateway.config.settings import Settings
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.identity.grants import Grants
from isthmus.gateway.identity.tokens import PREFIX
from isthmus.wiring import console
from isthmus.wiring.parts import Parts


class Identity:
    """Sign-in, the OAuth server and the gate, put together."""

    def __init__(self, parts: Parts) -> None:
        gateway = self._gateway = parts.gateway
        accounts = self._accounts = parts.accounts

        def settings() -> Settings:
            return gateway.settings

        grants = Grants(GrantRows(parts.database), settings)
        clients = Clients(ClientRows(parts.database), parts.outbound, settings)
        issuers = Issuers(parts.outbound, settings)
        sessions = CookieSessions(grants, parts.vault, settings)
        self._bearers = Bearers(gateway.tokens, grants, issuers)
        self._open_requests = OpenRequests()
        self._refusals = Refusals(gateway.services.audit)
        providers = Providers(parts.outbound, issuers, accounts.connecting.note_token)
        routes = [
            *metadata_routes(settings),
            *SignIn(gateway, grants, sessions, providers, parts.vault, self._refusals).routes(),
            *Authorization(grants, clients, sessions).routes(),
            *Endpoints(grants, clients, self._refusals).routes(),
            *AccountPages(gateway, sessions, grants, accounts.connecting, accounts.tokens, accounts.links).routes(),
            jwks_route(accounts.keys),
        ]
        self.stores = Stores(gateway.home, gateway.tokens, grants, AuditRows(parts.database))
        self.console = console.resources(parts, sessions, grants)
        audit_grants(grants, gateway.services.audit)
        self.site = Site(routes, self._open_requests.watching)

    def guarded(self, app: ASGIApp, routes: list[Route]) -> ASGIApp:
        return Gate(app, routes, self._gateway, self._authenticate, self._open_requests, self._refusals)

    async def _authenticate(self, token: str, resource: str) -> tuple[Caller, Check]:
        caller, recheck = await self._bearers.authenticate(token, resource)
        if self._accounts.connecting.cards():
            self._accounts.links.note_address(caller.name, resource.removesuffix(MCP_PATH))
            if not token.startswith(PREFIX):
                await self._accounts.connecting.note_token(caller.name, token)
        return caller, recheck
