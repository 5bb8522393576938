"""The header in which a client asks for extensions, and a server says which it used."""

import re
from collections.abc import Iterable, Mapping

from isthmus.gateway.errors import Invalid

HEADERS = ("A2A-Extensions", "X-A2A-Extensions")
"""Its name in 1.0, and before."""
_MOST = 32
_URI = re.compile(r"[!-+\--~]{1,2048}")
"""Visible ASCII but for the comma, which divides the list."""


def listed(values: Iterable[str]) -> tuple[str, ...]:
    """The extensions that these values of the header name. Raises `Invalid`."""
    uris = tuple(dict.fromkeys(filter(None, (uri.strip() for value in values for uri in value.split(",")))))
    if len(uris) > _MOST or not all(_URI.fullmatch(uri) for uri in uris):
        raise Invalid(f"{HEADERS[0]} must be at most {_MOST} URIs, divided by commas.")
    return uris


def headers_for(extensions: Iterable[str]) -> Mapping[str, str]:
    uris = [uri for uri in dict.fromkeys(extensions) if _URI.fullmatch(uri)]
    return dict.fromkeys(HEADERS, ", ".join(uris[:_MOST])) if uris else {}
