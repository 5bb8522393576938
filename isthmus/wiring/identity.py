"""Who is let in."""

from starlette.routing import Route
from starlette.types import ASGIApp

from isthmus.adapters.http.gate import Gate
from isthmus.adapters.http.open_requests import OpenRequests
from isthmus.adapters.http.refusals import Refusals
from isthmus.adapters.http.sessions import Sessions
from isthmus.adapters.http.site import Site
from isthmus.adapters.oauth.bearers import Bearers
from isthmus.adapters.oauth.clients import Clients
from isthmus.adapters.oauth.consent import Authorization
from isthmus.adapters.oauth.endpoints import Endpoints
from isthmus.adapters.oauth.issuers import Issuers
from isthmus.adapters.oauth.metadata import metadata_routes
from isthmus.adapters.oauth.oidc import Providers
from isthmus.adapters.oauth.sessions import CookieSessions
from isthmus.adapters.oauth.sign_in import SignIn
from isthmus.adapters.store.oauth import ClientRows, GrantRows
from isthmus.gateway.config.settings import Settings
from isthmus.gateway.identity.grants import Grants
from isthmus.wiring.parts import Parts


class Identity:
    """Sign-in, the OAuth server and the gate, put together."""

    def __init__(self, parts: Parts) -> None:
        gateway = self._gateway = parts.gateway

        def settings() -> Settings:
            return gateway.settings

        grants = Grants(GrantRows(parts.database), settings)
        clients = Clients(ClientRows(parts.database), parts.outbound, settings)
        issuers = Issuers(parts.outbound, settings)
        sessions = CookieSessions(grants, parts.vault, settings)
        self._bearers = Bearers(gateway.tokens, grants, issuers)
        self._open_requests = OpenRequests()
        self._refusals = Refusals(gateway.services.audit)
        providers = Providers(parts.outbound, issuers)
        routes = [
            *metadata_routes(settings),
            *SignIn(gateway, grants, sessions, providers, parts.vault, self._refusals).routes(),
            *Authorization(grants, clients, sessions).routes(),
            *Endpoints(grants, clients, self._refusals).routes(),
        ]
        self.sessions: Sessions = sessions
        self.site = Site(routes, self._open_requests.watching)

    def guarded(self, app: ASGIApp, routes: list[Route]) -> ASGIApp:
        return Gate(app, routes, self._gateway, self._bearers.authenticate, self._open_requests, self._refusals)
