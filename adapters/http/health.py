"""The routes that a load balancer or an orchestrator asks."""

from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from isthmus.adapters.http.bodies import json_response
from isthmus.adapters.http.site import OpenRoute
from isthmus.gateway.errors import Unavailable
from isthmus.gateway.gateway import Gateway

_FRESH = {"Cache-Control": "no-store"}


def health_routes(gateway: Gateway, store_problem: Callable[[], Awaitable[str | None]]) -> list[Route]:
    async def alive(request: Request) -> Response:
        return json_response({"status": "ok"}, headers=_FRESH)

    async def ready(request: Request) -> Response:
        if problem := "The gateway is shutting down." if gateway.scheduler.stopping else await store_problem():
            raise Unavailable(problem)
        return json_response({"status": "ready"}, headers=_FRESH)

    return [OpenRoute("/healthz", alive), OpenRoute("/readyz", ready)]
