"""The gateway's client id at an OAuth server: the card's, else that of its metadata document, else a new one."""

from __future__ import annotations

import msgspec
from msgspec.structs import replace

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.http.failures import HttpError
from isthmus.adapters.http.issuers import Document, ask, endpoint
from isthmus.adapters.oauth.accounts.discovery import AuthorizationServer
from isthmus.gateway.agents.credential import CardWithCredential, OAuth
from isthmus.gateway.background import Shared
from isthmus.gateway.clock import SECOND
from isthmus.gateway.hashing import short_hash
from isthmus.gateway.identity.accounts import Registration
from isthmus.gateway.identity.sealed import GATEWAY, SealedStore, SealedValues
from isthmus.gateway.identity.vault import Vault

CALLBACK = "/oauth/connected"
CLIENT_DOCUMENT = "/oauth/client.json"
_METHODS = ("none", "client_secret_post", "client_secret_basic")
_DIGEST = 32


def client_metadata(base: str) -> Document:
    """How the gateway describes itself, in its document and when it registers."""
    return {
        "client_name": "Isthmus",
        "redirect_uris": [base + CALLBACK],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
        "application_type": "web" if base.startswith("https://") else "native",
    }


class Registrations:
    """Keeps one registration for each issuer, callback and scope, which all callers and replicas share."""

    def __init__(self, outbound: Outbound, store: SealedStore, vault: Vault) -> None:
        self._outbound = outbound
        self._registered = SealedValues(store, vault, "client", Registration)
        self._first_issuers = SealedValues(store, vault, "issuer", str)
        self._registering: Shared[Registration] = Shared()

    async def at(
        self, server: AuthorizationServer, card: CardWithCredential, oauth: OAuth, base: str, *, anew: bool
    ) -> Registration:
        """`anew` is for when the server may have forgotten the client. Raises `HttpError`."""
        unnamed = Registration(
            client_id="",
            token_url=endpoint(server.metadata, "token_endpoint"),
            revocation_url=server.optional_endpoint("revocation_endpoint"),
            guarded=server.guarded,
        )
        if oauth.client_id:
            if oauth.client_secret_env and not (oauth.issuer or oauth.token_url):
                await self._check_same_issuer(server, card, oauth.client_id)
            return replace(unnamed, client_id=oauth.client_id, secret_env=oauth.client_secret_env)
        takes_documents = server.metadata.get("client_id_metadata_document_supported") is True
        # A gateway inside a company's network has a document that the server cannot fetch, so a second try registers.
        if (
            takes_documents
            and base.startswith("https://")
            and not (anew and "registration_endpoint" in server.metadata)
        ):
            return replace(unnamed, client_id=base + CLIENT_DOCUMENT)
        name = short_hash(f"{server.issuer} {unnamed.token_url} {base} {server.scope}", _DIGEST)
        if not anew and (known := await self._registered.get(GATEWAY, name)):
            return replace(known, guarded=server.guarded)
        return await self._registering.run(name, lambda: self._register(server, card, base, unnamed, name))

    async def _register(
        self, server: AuthorizationServer, card: CardWithCredential, base: str, unnamed: Registration, name: str
    ) -> Registration:
        if (url := server.optional_endpoint("registration_endpoint")) is None:
            raise HttpError(
                f"{server.issuer} does not let clients register themselves. Register one there with the redirect URI "
                f'{base}{CALLBACK}, and name it as "oauth.client_id" in {card.file}.'
            )
        offered = server.lists("token_endpoint_auth_methods_supported")
        method = next((each for each in _METHODS if each in offered), "client_secret_basic")
        asked = client_metadata(base) | {"token_endpoint_auth_method": method}
        body = msgspec.json.encode(asked | ({"scope": server.scope} if server.scope else {}))
        headers = {"Content-Type": "application/json"}
        answer = await ask(self._outbound, url, headers, body, guarded=server.guarded, ca_file=card.ca_path)
        client_id, secret = answer.get("client_id"), answer.get("client_secret") or None
        method = answer.get("token_endpoint_auth_method", method) if secret else "none"
        if not isinstance(client_id, str) or not isinstance(secret, str | None) or method not in _METHODS:
            raise HttpError(f"{server.issuer} answered the registration with no client that the gateway can use.")
        registration = replace(unnamed, client_id=client_id, secret=secret, method=method)
        ends = answer.get("client_secret_expires_at")
        expires_at = ends * SECOND if isinstance(ends, int) and 0 < ends < 2**40 else None
        await self._registered.put(GATEWAY, name, registration, expires_at=expires_at)
        return registration

    async def _check_same_issuer(self, server: AuthorizationServer, card: CardWithCredential, client_id: str) -> None:
        """A remote that came to name another issuer would otherwise be sent the client's secret."""
        name = short_hash(f"{card.url} {client_id}", _DIGEST)
        first = await self._first_issuers.get(GATEWAY, name)
        if first is None:
            await self._first_issuers.put(GATEWAY, name, server.issuer)
        elif first != server.issuer:
            advice = f'If that is right, name it as "oauth.issuer" in {card.file}.'
            raise HttpError(f"The remote now names the issuer {server.issuer}, and no longer {first}. {advice}")
