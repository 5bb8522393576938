"""How clients make themselves known: by registering (RFC 7591), or by a metadata document at their own URL."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from urllib.parse import unquote

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.issuers import Document, ask
from isthmus.adapters.oauth.forms import OAuthError, same
from isthmus.gateway.clock import SECOND, now
from isthmus.gateway.config.settings import Settings
from isthmus.gateway.errors import RateLimited
from isthmus.gateway.identity.clients import Client, ClientStore, https_host, is_loopback
from isthmus.gateway.identity.subjects import shown_name
from isthmus.gateway.identity.tokens import PREFIX, hashed
from isthmus.gateway.phrases import counted

AUTH_METHODS = ("none", "client_secret_basic", "client_secret_post")
GRANT_TYPES = ("authorization_code", "refresh_token")
MOST_REDIRECTS = 10
DOCUMENT_BYTES = 16 * 1024
REDIRECT_RULE = "A redirect URI must be https, or http on loopback, with no user or fragment."


def publisher(client_id: str) -> str | None:
    """The host that vouches for the client, if its id is the URL of a metadata document."""
    if (host := https_host(client_id)) is None:
        return None
    segments = unquote(client_id.partition("?")[0]).split("/")[3:]
    return host if any(segments) and not {".", ".."} & set(segments) else None


def described(client_id: str, metadata: Document, secret_hash: str | None = None) -> Client:
    """Editors list a private scheme beside their loopback URI, so one that cannot be used is only left out."""
    listed, name = metadata.get("redirect_uris"), metadata.get("client_name")
    if not isinstance(listed, list) or not listed:
        raise OAuthError("invalid_redirect_uri", "redirect_uris must be a list of URLs.")
    uris = tuple(uri for uri in listed if isinstance(uri, str) and (https_host(uri) or is_loopback(uri)))
    if not uris:
        raise OAuthError("invalid_redirect_uri", REDIRECT_RULE)
    if len(uris) > MOST_REDIRECTS:
        raise OAuthError("invalid_redirect_uri", f"redirect_uris must list at most {MOST_REDIRECTS} URLs.")
    if not isinstance(name, str | None):
        raise OAuthError("invalid_client_metadata", "client_name must be text.")
    shown = shown_name(name or "") or publisher(client_id) or "an unnamed application"
    return Client(client_id, shown, uris, secret_hash)


def _auth_methods(metadata: Document, default: str) -> list[object]:
    """The ways in which the client can authenticate, with the one that it prefers first."""
    preferred, others = (
        metadata.get("token_endpoint_auth_method"),
        metadata.get("token_endpoint_auth_methods_supported"),
    )
    methods = [preferred, *others] if isinstance(others, list) else [preferred]
    return [method for method in methods if method] or [default]


class Clients:
    """Registers OAuth clients, finds them and checks their secrets."""

    def __init__(self, store: ClientStore, outbound: Outbound, settings: Callable[[], Settings]) -> None:
        self._store = store
        self._outbound = outbound
        self._settings = settings

    async def register(self, metadata: object) -> Document:
        if not isinstance(metadata, dict):
            raise OAuthError("invalid_client_metadata", "The body must be a JSON object.")
        method = next((each for each in _auth_methods(metadata, "client_secret_basic") if each in AUTH_METHODS), None)
        if method is None:
            message = f"token_endpoint_auth_method must be one of {', '.join(AUTH_METHODS)}."
            raise OAuthError("invalid_client_metadata", message)
        secret = None if method == "none" else f"{PREFIX}client_{secrets.token_urlsafe(32)}"
        client = described(f"client_{secrets.token_hex(16)}", metadata, secret and hashed(secret))
        if not await self._store.add(client, most := self._settings().limits.registered_clients):
            clients = counted(most, "client is", "clients are")
            raise RateLimited(f"{clients} registered already (limits.registered_clients).", 3600)
        return {
            "client_id": client.id,
            "client_id_issued_at": now() // SECOND,
            "client_name": client.name,
            "redirect_uris": client.redirect_uris,
            "token_endpoint_auth_method": method,
            "grant_types": GRANT_TYPES,
            "response_types": ["code"],
            **({"client_secret": secret, "client_secret_expires_at": 0} if secret else {}),
        }

    async def get(self, client_id: str) -> Client:
        if publisher(client_id):
            return await self._published(client_id)
        if (client := await self._store.get(client_id)) is None:
            raise OAuthError("invalid_client", "The client is not registered. Remove the connection and add it again.")
        return client

    async def authenticate(self, client_id: str, secret: str | None) -> None:
        """A client with a metadata document has no secret, so the document need not be fetched."""
        if not publisher(client_id):
            expected = (await self.get(client_id)).secret_hash
            if expected and not same(expected, hashed(secret or "")):
                raise OAuthError("invalid_client", "The client's secret is wrong or missing.")

    async def _published(self, url: str) -> Client:
        try:
            metadata = await ask(self._outbound, url, guarded=True, max_bytes=DOCUMENT_BYTES)
        except HttpError as error:
            raise OAuthError("invalid_client", f"The client's metadata document could not be read. {error}") from None
        if metadata.get("client_id") != url:
            raise OAuthError("invalid_client", "The client_id in the client's metadata document is not its own URL.")
        if "none" not in _auth_methods(metadata, "none"):
            message = (
                "A client's metadata document needs none as its token_endpoint_auth_method, "
                "or among its token_endpoint_auth_methods_supported."
            )
            raise OAuthError("invalid_client", message)
        return described(url, metadata)
