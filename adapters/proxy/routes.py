"""The routes of the model endpoint."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from isthmus.adapters.http.bodies import json_response
from isthmus.adapters.http.providers import ProviderClient
from isthmus.adapters.http.site import KeyedRoute, OpenRoute
from isthmus.adapters.proxy.chat import ChatRequest
from isthmus.adapters.proxy.endpoint import ApiEndpoint
from isthmus.adapters.proxy.errors import ApiError, Vendor
from isthmus.adapters.proxy.keys import Keys
from isthmus.adapters.proxy.messages import CountRequest, MessagesRequest
from isthmus.adapters.proxy.request import ApiRequest
from isthmus.adapters.proxy.responses import ResponsesRequest
from isthmus.gateway.config.providers import Api
from isthmus.gateway.config.settings import Settings
from isthmus.gateway.errors import Refusal
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.models.price_list import price_of, published_models
from isthmus.gateway.models.providers import Access, all_providers

_APIS: dict[str, type[ApiRequest]] = {
    "/messages": MessagesRequest,
    "/messages/count_tokens": CountRequest,
    "/chat/completions": ChatRequest,
    "/responses": ResponsesRequest,
}


def model_routes(
    gateway: Gateway, keys: Keys, clients: Mapping[Api, ProviderClient], prefix: str = "/v1"
) -> list[Route]:
    async def models(request: Request) -> Response:
        try:
            await keys.check(request)
        except Refusal as refusal:
            return _refusal(_vendor(request), refusal)
        return json_response(_listing(await asyncio.to_thread(_served, gateway.settings)))

    calls = [
        KeyedRoute(prefix + path, ApiEndpoint(api, gateway, keys, clients), "POST", partial(_refusal, api.vendor))
        for path, api in _APIS.items()
    ]
    return [*calls, KeyedRoute(f"{prefix}/models", models, "GET", partial(_refusal, "openai"))]


def other_routes() -> Route:
    """The rest of the vendors' APIs, such as embeddings and files, whose cost the gateway cannot cap."""

    async def refuse(request: Request) -> Response:
        served = ", ".join(f"POST /v1{path}" for path in _APIS)
        text = f"The gateway's model endpoint does not serve this. It serves {served} and GET /v1/models."
        return ApiError(404, text).response(_vendor(request))

    return OpenRoute("/v1/{path:path}", refuse, methods=["GET", "POST", "DELETE"])


def _vendor(request: Request) -> Vendor:
    return "anthropic" if "anthropic-version" in request.headers else "openai"


def _refusal(vendor: Vendor, refusal: Refusal) -> Response:
    return ApiError.of(refusal).response(vendor)


def _served(settings: Settings) -> list[str]:
    """The models that have a price, and a provider with credentials."""
    names = list(settings.prices)
    for name, provider in all_providers(settings).items():
        if not Access(provider).missing():
            names += [model for model in provider.models if price_of(model, settings.prices, provider.api)]
            names += published_models(name) if name in ("anthropic", "openai") else []
    return list(dict.fromkeys(names))


def _listing(names: list[str]) -> object:
    """With the fields of both vendors' lists, so that either SDK reads it."""
    openai = {"object": "model", "created": 0, "owned_by": "isthmus"}
    anthropic = {"type": "model", "created_at": "1970-01-01T00:00:00Z"}
    data = [{"id": name, "display_name": name, **openai, **anthropic} for name in names]
    ends = {"first_id": names[0] if names else None, "last_id": names[-1] if names else None}
    return {"object": "list", "data": data, "has_more": False, **ends}
