"""The stylesheet, script and icon. They are open, since the sign-in page needs them too."""

from importlib.resources import files

from starlette.requests import Request
from starlette.responses import Response

from isthmus.adapters.http.site import OpenRoute
from isthmus.gateway.hashing import short_hash

_TYPES = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}


def asset_routes() -> list[OpenRoute]:
    return [_route(name, media_type) for name, media_type in _TYPES.items()]


def _route(name: str, media_type: str) -> OpenRoute:
    content = files(__package__).joinpath("static", name).read_bytes()
    tag = f'"{short_hash(content)}"'
    headers = {"ETag": tag, "Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"}

    async def asset(request: Request) -> Response:
        if tag in request.headers.get("if-none-match", ""):
            return Response(None, 304, headers)
        return Response(content, 200, headers, media_type)

    return OpenRoute(f"/console/static/{name}", asset)
