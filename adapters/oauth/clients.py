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
from isthmus.gateway.identity.tokens import PREFIX, hashed

AUTH_METHODS = ("none", "client_secret_basic", "client_secret_post")
GRANT_TYPES = ("authorization_code", "refresh_token")
MOST_REDIRECTS = 10
DOCUMENT_BYTES = 16 * 1024
_LONGEST_NAME = 80


def publisher(client_id: str) -> str | None:
    """The host that vouches for the client, if its id is the URL of a metadata document."""
    if (host := https_host(client_id)) is None:
        return None
    segments = unquote(client_id.partition("?")[0]).split("/")[3:]
    return host if any(segments) and not {".", ".."} & set(segments) else None


def described(client_id: str, metadata: Document, secret_hash: str | None = None) -> Client:
    uris, name = metadata.get("redirect_uris"), metadata.get("client_name")
    if not isinstance(uris, list) or not 0 < len(uris) <= MOST_REDIRECTS:
        raise OAuthError("invalid_redirect_uri", f"redirect_uris must list 1 to {MOST_REDIRECTS} URLs.")
    if not all(isinstance(uri, str) and (https_host(uri) or is_loopback(uri)) for uri in uris):
        raise OAuthError(
            "invalid_redirect_uri", "A redirect URI must be https, or http on loopback, with no user or fragment."
        )
    if not isinstance(name, str | None):
        raise OAuthError("invalid_client_metadata", "client_name must be text.")
    # What cannot be printed could reorder or hide the words round it, on the consent page or at a terminal.
    shown = " ".join("".join(each for each in name or "" if each.isprintable() or each.isspace()).split())
    return Client(client_id, shown[:_LONGEST_NAME] or "an unnamed application", tuple(uris), secret_hash)


class Clients:
    """Registers OAuth clients, finds them and checks their secrets."""

    def __init__(self, store: ClientStore, outbound: Outbound, settings: Callable[[], Settings]) -> None:
        self._store = store
        self._outbound = outbound
        self._settings = settings

    async def register(self, metadata: object) -> Document:
        if not isinstance(metadata, dict):
            raise OAuthError("invalid_client_metadata", "The body must be a JSON object.")
        method = metadata.get("token_endpoint_auth_method") or "client_secret_basic"
        if method not in AUTH_METHODS:
            message = f"token_endpoint_auth_method must be one of {', '.join(AUTH_METHODS)}."
            raise OAuthError("invalid_client_metadata", message)
        secret = None if method == "none" else f"{PREFIX}client_{secrets.token_urlsafe(32)}"
        client = described(f"client_{secrets.token_hex(16)}", metadata, secret and hashed(secret))
        if not await self._store.add(client, most := self._settings().limits.registered_clients):
            raise RateLimited(f"{most:,} clients are registered already (limits.registered_clients).", 3600)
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
        if metadata.get("token_endpoint_auth_method", "none") != "none" or not metadata.get("client_name"):
            message = "A client's metadata document needs a client_name, and none as its token_endpoint_auth_method."
            raise OAuthError("invalid_client", message)
        return described(url, metadata)
