"""Finding the OAuth server behind a remote, as MCP specifies."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from isthmus.adapters.http.challenges import challenge_of
from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.issuers import (
    SECONDS,
    Declined,
    Document,
    NotJson,
    OtherIssuer,
    discover,
    endpoint,
    first_document,
)
from isthmus.adapters.http.proxies import is_loopback
from isthmus.adapters.http.site import RESOURCE_METADATA
from isthmus.gateway.agents.credential import CardWithCredential, OAuth
from isthmus.gateway.config.limits import MIB

_PING = b'{"jsonrpc": "2.0", "id": 0, "method": "ping"}'
_ACCEPTING = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}


@dataclass(frozen=True, kw_only=True)
class AuthorizationServer:
    """Where people sign in for one remote, and what to ask for there."""

    metadata: Document
    guarded: bool
    """The remote named it, and it is on another host than the one that the operator wrote."""
    resource: str | None
    scope: str | None

    @property
    def issuer(self) -> str:
        return str(self.metadata["issuer"])

    def lists(self, key: str) -> list[str]:
        return _words(self.metadata.get(key))

    def optional_endpoint(self, name: str) -> str | None:
        return endpoint(self.metadata, name) if self.metadata.get(name) else None


async def find_server(outbound: Outbound, card: CardWithCredential, oauth: OAuth) -> AuthorizationServer:
    """What the card says comes first. Raises `HttpError`."""
    url = card.url or ""
    if oauth.token_url:
        named = {
            "issuer": oauth.token_url,
            "token_endpoint": oauth.token_url,
            "authorization_endpoint": oauth.authorization_url,
        }
        return AuthorizationServer(metadata=named, guarded=False, resource=oauth.resource, scope=oauth.scope)
    challenge = await _challenge(outbound, card, url)
    described = await _resource_metadata(outbound, card, url, challenge.get("resource_metadata"))
    # Under the revision of March 2025 a server is its own issuer, and has no such metadata.
    issuer = oauth.issuer or next(iter(_words(described.get("authorization_servers"))), _origin(url))
    guarded = not oauth.issuer and _is_elsewhere(issuer, url)
    metadata = await _issuer_metadata(outbound, card, issuer, guarded)
    if "S256" not in _words(metadata.get("code_challenge_methods_supported")):
        advice = f'If it does have it, give its "authorization_url" and "token_url" in {card.file}.'
        raise HttpError(f"{issuer} does not say that it has PKCE, without which a sign-in is not safe. {advice}")
    if not oauth.issuer:
        later = ("token_endpoint", "registration_endpoint", "revocation_endpoint")
        guarded = any(_is_elsewhere(endpoint(metadata, name), url) for name in later if metadata.get(name))
    scopes = (oauth.scope or challenge.get("scope") or "").split() or _words(described.get("scopes_supported"))
    if scopes and not oauth.scope and "offline_access" in _words(metadata.get("scopes_supported")):
        scopes.append("offline_access")
    resource = oauth.resource or (None if oauth.audience else described.get("resource", url))
    return AuthorizationServer(
        metadata=metadata, guarded=guarded, resource=resource, scope=" ".join(dict.fromkeys(scopes)) or None
    )


async def asks_to_sign_in(outbound: Outbound, card: CardWithCredential) -> bool:
    with suppress(HttpError):
        url = card.url or ""
        challenge = await _challenge(outbound, card, url)
        return bool(await _resource_metadata(outbound, card, url, challenge.get("resource_metadata")))
    return False


async def _challenge(outbound: Outbound, card: CardWithCredential, url: str) -> dict[str, str]:
    """What the remote tells a client that has no token."""
    headers = {**(card.headers or {}), **_ACCEPTING}
    for method, body in (("POST", _PING), ("GET", None)):
        async with outbound.request(
            method, url, headers, body, guarded=False, ca_file=card.ca_path, max_bytes=MIB, total_seconds=SECONDS
        ) as response:
            if response.status not in (404, 405):
                return challenge_of(response.headers)
    return {}


async def _resource_metadata(outbound: Outbound, card: CardWithCredential, url: str, named: str | None) -> Document:
    """RFC 9728. It is empty if the remote has none."""
    root = _origin(url) + RESOURCE_METADATA
    urls = [named] if named else list(dict.fromkeys((root + urlsplit(url).path.rstrip("/"), root)))
    try:
        found = await first_document(outbound, urls, guarded=_is_elsewhere(urls[0], url), ca_file=card.ca_path)
    except (Declined, NotJson):
        if named:
            raise
        return {}
    # Otherwise a remote could have people sign in for another service, and then be handed their tokens for it.
    if not (card.oauth and card.oauth.resource) and not _covers(found.get("resource"), url):
        advice = f'If that is right, name it as "oauth.resource" in {card.file}.'
        other = str(found.get("resource"))[:200]
        raise HttpError(f"The remote asks for tokens for {other!r}, which is not its own address. {advice}")
    return found


async def _issuer_metadata(outbound: Outbound, card: CardWithCredential, issuer: str, guarded: bool) -> Document:
    """Remotes often name an issuer with a last slash that it does not have itself, or without one that it has."""
    with suppress(OtherIssuer):
        return await discover(outbound, issuer, guarded=guarded, ca_file=card.ca_path)
    respelled = issuer.removesuffix("/") if issuer.endswith("/") else f"{issuer}/"
    return await discover(outbound, respelled, guarded=guarded, ca_file=card.ca_path)


def _is_elsewhere(named: str, url: str) -> bool:
    """Raises `HttpError` for an address that a remote may not name at all."""
    own = urlsplit(url)
    try:
        other = urlsplit(named)
        host = other.hostname or ""
    except ValueError:
        host = ""
    if not host or other.scheme not in ("https", own.scheme):
        raise HttpError(f"The remote names {named[:200]!r} for signing in, which is not an https URL.")
    return host != own.hostname and not (is_loopback(host) and is_loopback(own.hostname or ""))


def _covers(resource: object, url: str) -> bool:
    """Whether `url` is `resource` or lies beneath it."""
    from yarl import URL

    try:
        outer, inner = URL(str(resource)), URL(url)
        return outer.origin() == inner.origin() and f"{inner.path}/".startswith(f"{outer.path.rstrip('/')}/")
    except ValueError:
        return False


def _origin(url: str) -> str:
    place = urlsplit(url)
    return f"{place.scheme}://{place.netloc}"


def _words(listed: object) -> list[str]:
    return [each for each in listed if isinstance(each, str)] if isinstance(listed, list) else []
