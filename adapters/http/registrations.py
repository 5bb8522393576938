"""Where a domain says which entries of ERC-8004 registries are its own."""

from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import Response

from isthmus.adapters.http.bodies import json_response
from isthmus.adapters.http.site import OpenRoute

REGISTRATIONS_PATH = "/.well-known/agent-registration.json"


def registrations_route(entries: Callable[[], Awaitable[list[tuple[str, int]]]]) -> OpenRoute:
    """`entries` gives each registry with an id in it."""

    async def vouched(request: Request) -> Response:
        listed = [{"agentId": agent_id, "agentRegistry": registry} for registry, agent_id in await entries()]
        return json_response({"registrations": listed})

    return OpenRoute(REGISTRATIONS_PATH, vouched)
