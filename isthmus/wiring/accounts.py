"""Callers' own accounts at remotes."""

from __future__ import annotations

from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send

from isthmus.adapters.http.answering import Answering
from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.loopback import LoopbackServer
from isthmus.adapters.oauth.accounts.connecting import Connecting
from isthmus.adapters.oauth.accounts.links import Links
from isthmus.adapters.oauth.accounts.local import PORT, local_routes
from isthmus.adapters.oauth.accounts.tokens import CallerTokens
from isthmus.adapters.store.database import Database
from isthmus.adapters.store.public_keys import PublicKeyRows
from isthmus.adapters.store.sealed import SealedRows
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.home.live import Home
from isthmus.gateway.identity.callers import LOCAL
from isthmus.gateway.identity.signing import SigningKeys
from isthmus.gateway.identity.vault import Vault


class Accounts:
    """The kinds need `tokens`, so it is built before the gateway. `connecting` comes with `attach`."""

    connecting: Connecting

    def __init__(self, home: Home, database: Database, outbound: Outbound, vault: Vault) -> None:
        self._outbound, self._vault, self._store = outbound, vault, SealedRows(database)
        self._local = LoopbackServer(self._local_application, PORT)
        self.keys = SigningKeys(PublicKeyRows(database), vault)
        self.links = Links(home, vault, lambda: self._local.url)
        self.tokens = CallerTokens(home, outbound, self._store, vault, self.keys, self.links)

    def attach(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self.connecting = Connecting(gateway, self.tokens, self._outbound, self._store, self._vault)

    async def reopen_links(self) -> None:
        """A link that an earlier process gave to `local` works again once the port is open."""
        if self.connecting.cards() and await self._gateway.account_waits.tasks(LOCAL):
            self.links.local_base()

    async def close(self) -> None:
        await self._local.close()
        await self.tokens.accounts.close()

    def _local_application(self) -> ASGIApp:
        from isthmus.adapters.console.assets import asset_routes

        router = Router([*local_routes(self.connecting, self.links), *asset_routes()], redirect_slashes=False)

        async def serve(scope: Scope, receive: Receive, send: Send) -> None:
            scope["app"] = router
            await router(scope, receive, send)

        return Answering(serve)
