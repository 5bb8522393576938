"""Serving one API: from an agent's request, through admission, to the provider's answer."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from isthmus.adapters.http.providers import ProviderClient
from isthmus.adapters.http.site import SERVER_SEND
from isthmus.adapters.proxy.counting import count_prompt
from isthmus.adapters.proxy.errors import ApiError
from isthmus.adapters.proxy.forwarding import Answer, Forwarding
from isthmus.adapters.proxy.interruptions import interruptible
from isthmus.adapters.proxy.keys import Keys
from isthmus.adapters.proxy.request import ApiRequest
from isthmus.gateway.config.providers import Api, Provider
from isthmus.gateway.errors import Refusal
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.models.local_endpoint import LocalKey
from isthmus.gateway.models.price_list import price_of, unpriced
from isthmus.gateway.models.providers import MESSAGES_APIS, Access, all_providers, provider_for
from isthmus.gateway.offload import offload
from isthmus.gateway.service.model_calls import CallDenied

_PASSED_ON = ("anthropic-version", "anthropic-beta", "openai-beta", "user-agent")


class ApiEndpoint:
    """The ASGI application of one route."""

    def __init__(
        self, api: type[ApiRequest], gateway: Gateway, keys: Keys, clients: Mapping[Api, ProviderClient]
    ) -> None:
        self._api = api
        self._gateway = gateway
        self._keys = keys
        self._clients = clients

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        http, answer = Request(scope, receive), Answer(send, scope[SERVER_SEND])
        try:
            with self._gateway.model_calls.serving():
                task_id = await self._keys.task_for(http)
                await self._serve(http, task_id, await self._read(await http.body()), answer)
            return
        except (Refusal, CallDenied) as refusal:
            error = ApiError.of(refusal)
        except ApiError as own:
            error = own
        if not answer.started:
            await error.response(self._api.vendor)(scope, receive, send)
        elif not answer.ended:
            await answer.end(error.event(self._api.vendor))

    async def _read(self, body: bytes) -> ApiRequest:
        depth = self._gateway.settings.limits.json_depth
        return await offload(body, self._api, body, depth)

    async def _serve(self, http: Request, task_id: str, request: ApiRequest, answer: Answer) -> None:
        provider = self._provider(request, self._keys.local(http))
        endpoint, client = Access(provider).endpoint(), self._clients[provider.api]
        if price_of(request.model, self._gateway.settings.prices, provider.api) is None:
            raise ApiError(400, unpriced(request.model), param="model", code="model_not_found")
        headers = {name: ", ".join(values) for name in _PASSED_ON if (values := http.headers.getlist(name))}
        query = "?beta=true" if request.vendor == "anthropic" and http.query_params.get("beta") == "true" else ""
        count = partial(count_prompt, client, endpoint, request, query, headers)
        wanted = request.call_request(endpoint, provider.max_tokens)
        admission = self._gateway.model_calls.admitted(task_id, wanted, count, partial(self._keys.check, http))
        async with interruptible(http.receive, answer) as interruptions, admission as (call, grant):
            interruptions.follow(call)
            body = request.body(grant, endpoint)
            await Forwarding(request, endpoint, call, answer).run(client, request.path + query, headers, body)

    def _provider(self, request: ApiRequest, key: LocalKey | None) -> Provider:
        settings = self._gateway.settings
        apis: tuple[Api, ...] = MESSAGES_APIS if request.vendor == "anthropic" else ("openai",)
        name = provider_for(settings, request.model, apis, request.vendor)
        provider = all_providers(settings)[name]
        if provider.api not in apis:
            raise ApiError(400, f'No provider serves "{request.model}" on this API.', param="model")
        lack = Access(provider).missing()
        if key:
            key.lack = lack
        if lack:
            raise ApiError(503, f'The gateway\'s provider "{name}" {lack}')
        return provider
