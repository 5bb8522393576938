"""Reading another party's public keys from a JWKS."""

import json
from pathlib import Path

from isthmus.gateway.errors import Invalid
from isthmus.gateway.identity.signatures import Jwk, keys_in


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def keys_of(content: bytes) -> list[Jwk]:
    """Raises `Invalid`. The content may be in any of JSON's encodings, with or without a BOM."""
    try:
        return keys_in(json.loads(content))
    except (ValueError, RecursionError):
        raise Invalid("It is not JSON.") from None


def read_keys(path: Path) -> list[Jwk]:
    """Raises `Invalid`."""
    try:
        return keys_of(path.read_bytes())
    except OSError as error:
        raise Invalid(f"{error.strerror}.") from None
