"""The gateway's public keys."""

from starlette.requests import Request
from starlette.responses import Response

from isthmus.adapters.http.bodies import json_response
from isthmus.adapters.http.key_sets import JWKS_PATH
from isthmus.adapters.http.site import OpenRoute
from isthmus.gateway.identity.signing import SigningKeys


def jwks_route(keys: SigningKeys) -> OpenRoute:
    async def published(request: Request) -> Response:
        return json_response(await keys.published())

    return OpenRoute(JWKS_PATH, published)
