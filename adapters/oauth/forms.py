"""OAuth's parameters and errors."""

import hashlib
import hmac
from collections.abc import Mapping
from urllib.parse import parse_qsl, urlencode

from starlette.requests import Request

from isthmus.adapters.http import base64url
from isthmus.adapters.http.bodies import read_small_body
from isthmus.gateway.errors import Invalid

Form = dict[str, str]

_MOST_FIELDS = 50


class OAuthError(Invalid):
    """A refusal with one of OAuth's error codes."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def parse(encoded: bytes) -> Form:
    """As RFC 6749 asks, an empty parameter counts as absent and a repeated one is an error, unless it says the same."""
    try:
        pairs = parse_qsl(encoded.decode(), errors="strict", max_num_fields=_MOST_FIELDS)
    except ValueError:
        raise Invalid(f"The parameters must be URL-encoded UTF-8, and at most {_MOST_FIELDS}.") from None
    if len(form := dict(pairs)) < len(set(pairs)):
        raise Invalid("A parameter is given twice.")
    if any("\0" in value for value in form.values()):
        raise Invalid("A parameter has a NUL in it.")
    return form


def query_of(request: Request) -> Form:
    return parse(request.scope["query_string"])


async def form_of(request: Request) -> Form:
    return parse(await read_small_body(request))


def required(form: Form, name: str) -> str:
    if name not in form:
        raise Invalid(f"The parameter {name} is missing.")
    return form[name]


def with_query(url: str, parameters: Mapping[str, str | None]) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value is not None})
    return f"{url}{'&' if '?' in url else '?'}{query}"


def same(secret: str, offered: str | None) -> bool:
    return hmac.compare_digest(secret.encode(errors="replace"), (offered or "").encode(errors="replace"))


def code_challenge(verifier: str) -> str:
    """PKCE's S256."""
    return base64url.encode(hashlib.sha256(verifier.encode()).digest())
