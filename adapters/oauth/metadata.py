"""What a client discovers: the protected resources (RFC 9728) and their authorization server (RFC 8414)."""

from __future__ import annotations

from collections.abc import Callable
from urllib.parse import unquote, urlsplit

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from isthmus.adapters.http.bodies import json_response
from isthmus.adapters.http.issuers import Document
from isthmus.adapters.http.site import MCP_PATH, RESOURCE_METADATA, OpenRoute, base_url
from isthmus.adapters.oauth.clients import AUTH_METHODS, GRANT_TYPES
from isthmus.adapters.oauth.consent import AUTHORIZE
from isthmus.adapters.oauth.endpoints import REGISTER, REVOKE, TOKEN
from isthmus.gateway.config.settings import Settings
from isthmus.gateway.errors import Unknown

_KEYS = "/oauth/jwks"


def _resource(base: str, path: str) -> Document | None:
    if path not in ("", MCP_PATH):
        return None
    return {
        "resource": base + path,
        "resource_name": "Isthmus",
        "authorization_servers": [base],
        "bearer_methods_supported": ["header"],
    }


def _server(base: str, path: str) -> Document | None:
    if path:
        return None
    return {
        "issuer": base,
        "authorization_endpoint": base + AUTHORIZE,
        "token_endpoint": base + TOKEN,
        "registration_endpoint": base + REGISTER,
        "revocation_endpoint": base + REVOKE,
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": GRANT_TYPES,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": AUTH_METHODS,
        "client_id_metadata_document_supported": True,
        "authorization_response_iss_parameter_supported": True,
    }


def _openid(base: str, path: str) -> Document | None:
    """The one place below a path prefix where clients look. They insist on these keys, though we issue no ID token."""
    server = _server(base, path)
    required = {"subject_types_supported": ["public"], "id_token_signing_alg_values_supported": ["RS256"]}
    return server and {**server, **required, "jwks_uri": base + _KEYS}


def metadata_routes(settings: Callable[[], Settings]) -> list[Route]:
    def route(place: str, describe: Callable[[str, str], Document | None]) -> Route:
        async def answer(request: Request) -> Response:
            base, path = base_url(request, settings()), request.path_params["rest"].rstrip("/")
            # The RFCs put a prefix after the well-known name, where a proxy passes it on as it is.
            found = describe(base, path) or describe(base, path.removeprefix(unquote(urlsplit(base).path)))
            if found is None:
                raise Unknown("Not Found.")
            return json_response(found)

        return OpenRoute(f"{place}{{rest:path}}", answer)

    async def no_keys(request: Request) -> Response:
        return json_response({"keys": []})

    return [
        route(RESOURCE_METADATA, _resource),
        route("/.well-known/oauth-authorization-server", _server),
        route("/.well-known/openid-configuration", _openid),
        OpenRoute(_KEYS, no_keys),
    ]
