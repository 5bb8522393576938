"""Models: the client for each API, and the model endpoint in front of them."""

from __future__ import annotations

from collections.abc import Callable

from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send

from isthmus.adapters.claude.messages import Claude
from isthmus.adapters.claude.probe import probe_claude
from isthmus.adapters.http.answering import Answering
from isthmus.adapters.http.bodies import bounded
from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.providers import HttpProviders, ProviderClient
from isthmus.adapters.http.site import Site
from isthmus.adapters.openai.chat import Chat
from isthmus.adapters.openai.probe import probe_openai
from isthmus.adapters.proxy.keys import AgentKeys, LocalKeys
from isthmus.adapters.proxy.loopback import Loopback
from isthmus.adapters.proxy.routes import model_routes, other_routes
from isthmus.gateway.config.providers import Api
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.models.model import Endpoint, Model
from isthmus.gateway.models.providers import MESSAGES_APIS


class Models:
    """What this process calls models with, for its own cards and for agents' calls."""

    def __init__(self, outbound: Outbound, gateway: Callable[[], Gateway]) -> None:
        """`gateway` is asked only once a call comes: the kinds, which need this, are built before it."""
        self._gateway = gateway
        self._outbound = outbound
        self._claude, http = Claude(), HttpProviders(outbound)
        self.by_api: dict[Api, Model] = {**dict.fromkeys(MESSAGES_APIS, self._claude), "openai": Chat(http)}
        self._clients: dict[Api, ProviderClient] = dict.fromkeys(MESSAGES_APIS, self._claude)
        self._clients.update({"anthropic": http, "openai": http})
        self.local = Loopback(self._local_application)

    def site(self) -> Site:
        gateway = self._gateway()
        return Site([*model_routes(gateway, AgentKeys(gateway), self._clients), other_routes()])

    async def probe(self, endpoint: Endpoint, model: str) -> str | None:
        """Reaches a provider at no cost. Raises `ModelError`. Returns a doubt that it leaves, as a sentence."""
        if endpoint.api == "openai":
            return await probe_openai(self._outbound, endpoint, model)
        return await probe_claude(self._claude, endpoint, model)

    async def close(self) -> None:
        await self.local.close()
        await self._claude.close()

    def _local_application(self, keys: LocalKeys) -> ASGIApp:
        """The `openai` SDK adds no `/v1`, so the routes are there without it too, and one address serves both SDKs."""
        gateway = self._gateway()
        routes = [route for prefix in ("/v1", "") for route in model_routes(gateway, keys, self._clients, prefix)]
        router = Router([*routes, other_routes()], redirect_slashes=False)

        async def limited(scope: Scope, receive: Receive, send: Send) -> None:
            scope["app"] = router
            await router(scope, bounded(receive, b"", gateway.settings.limits.body_bytes), send)

        return Answering(limited)
