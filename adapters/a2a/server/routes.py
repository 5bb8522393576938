"""The A2A routes: the same set under each agent's path, and at the root for the gateway as a whole."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from isthmus.adapters.a2a.server.connection import EVENTS, frame
from isthmus.adapters.a2a.server.operations import Asker, Operations
from isthmus.adapters.a2a.server.profiles import Profiles
from isthmus.adapters.a2a.wire import rest
from isthmus.adapters.a2a.wire.cards import CARD_FILES, card_for
from isthmus.adapters.a2a.wire.errors import Fault, ProtocolError, fault_of
from isthmus.adapters.a2a.wire.requests import OLDER, Operation, Send, Subscribe
from isthmus.adapters.a2a.wire.serving import Call, JsonRpcCall, PlainCall, RestCall
from isthmus.adapters.http.bodies import refusal_response
from isthmus.adapters.http.site import OpenRoute, base_url, caller_of, challenge, path_of, visitor_of
from isthmus.adapters.http.x402 import DEMAND_HEADER, to_header
from isthmus.gateway.errors import PaymentRequired, Refusal, Unauthenticated, UnknownAgent
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.hashing import short_hash
from isthmus.gateway.offload import offload

Opener = Callable[[Request], Call]

_PLAIN: tuple[tuple[str, str, Operation], ...] = (
    ("POST", "/tasks/send", "send"),
    ("POST", "/tasks/sendSubscribe", "stream"),
    ("POST", "/tasks/get", "get"),
    ("POST", "/tasks/cancel", "cancel"),
    # The client chose the id, so it may have a slash in it.
    ("POST", "/tasks/{id:path}/cancel", "cancel"),
    ("GET", "/tasks/{id:path}", "get"),
    # In 0.2 the extended card was not a JSON-RPC method.
    ("GET", "/agent/authenticatedExtendedCard", "card"),
)
_CARD_SECONDS = 60
_NOT_JSON = ("text/", "multipart/", "application/xml")


def a2a_routes(gateway: Gateway, operations: Operations, profiles: Profiles) -> list[Route]:
    def endpoint(opener: Opener, binding: str) -> Callable[[Request], Awaitable[Response]]:
        async def answer(request: Request) -> Response:
            call, limits, asked = opener(request), gateway.settings.limits, None
            try:
                body = await request.body()
                asked = await offload(body, call.read, body, limits.json_depth)
                asker = Asker(
                    request, caller_of(request), _agent(request), f"a2a {call.codec.protocol_version}{binding}"
                )
                return await operations.answer(asker, call, asked)
            except PaymentRequired as unpaid:
                demand = unpaid.demand(base_url(request, gateway.settings) + path_of(request.scope))
                return Response(call.failure(unpaid).body, 402, {DEMAND_HEADER: to_header(demand)}, "application/json")
            except Refusal as refusal:
                streaming = isinstance(asked, Subscribe) or (isinstance(asked, Send) and asked.stream)
                return _refused(request, call, refusal, streaming)

        return answer

    async def card(request: Request) -> Response:
        caller, settings = visitor_of(request), gateway.settings
        try:
            profile = await profiles.published(caller, _agent(request), base_url(request, settings))
        except UnknownAgent:
            if caller:
                raise
            refusal = Unauthenticated("No public Agent Card is here. Send a token as `Authorization: Bearer`.")
            return refusal_response(refusal, challenge(request, settings, bad_token="authorization" in request.headers))
        body = msgspec.json.encode(card_for(profile, request.url.path.rpartition("/")[2], _version(request)))
        headers = {
            "Cache-Control": f"{'private' if caller else 'public'}, max-age={_CARD_SECONDS}",
            "ETag": f'"{short_hash(body, 32)}"',
            "Vary": "A2A-Version, Authorization",
        }
        if headers["ETag"] in request.headers.get("if-none-match", ""):
            return Response(None, 304, headers)
        return Response(body, 200, headers, "application/json")

    json_rpc = endpoint(lambda request: JsonRpcCall(_version(request)), "")
    routes = [Route(path, json_rpc, methods=["POST"]) for path in ("/a2a/{agent}/", "/a2a/{agent}", "/")]
    for prefix in ("/a2a/{agent}", ""):
        routes += [OpenRoute(f"{prefix}/.well-known/{name}", card) for name in CARD_FILES]
        for method, path, operation in _PLAIN:
            routes.append(Route(prefix + path, endpoint(partial(_plain, operation), ""), methods=[method]))
        for method, path, operation in rest.ROUTES:
            routes.append(Route(f"{prefix}/rest{path}", endpoint(partial(_rest, operation), " rest"), methods=[method]))
    return routes


def _plain(operation: Operation, request: Request) -> Call:
    return PlainCall(operation, request.path_params.get("id"))


def _rest(operation: Operation, request: Request) -> Call:
    return RestCall(operation, request.path_params, request.query_params, _version(request))


def _refused(request: Request, call: Call, refusal: Refusal, streaming: bool) -> Response:
    current, label = call.codec.protocol_version not in OLDER, request.headers.get("content-type", "").lower()
    # JSON is taken whatever its label, for curl's sake. A 1.0 client that sent something else is told what to send.
    if current and fault_of(refusal) is Fault.PARSE_ERROR and label.startswith(_NOT_JSON):
        refusal = ProtocolError(Fault.CONTENT_TYPE_NOT_SUPPORTED, f"{refusal} Send application/json.")
    status, headers, body = call.failure(refusal)
    # An older client that asked for a stream can read nothing else, and would report only a wrong media type.
    if streaming and not current and status == 200:
        return Response(frame(body), media_type=EVENTS)
    return Response(body, status, headers, "application/json")


def _version(request: Request) -> str | None:
    if version := request.headers.get("a2a-version"):
        return version
    return request.query_params.get("A2A-Version") if request.scope["query_string"] else None


def _agent(request: Request) -> str | None:
    agent: str | None = request.path_params.get("agent")
    # To the core, `card.tool` is an agent too, but only a whole card has an endpoint.
    if agent and "." in agent:
        raise UnknownAgent(agent)
    return agent
