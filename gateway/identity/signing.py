"""The key that the gateway signs with. It is derived from the home's secret, so replicas share it unstored."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Protocol

from isthmus.gateway.identity.recent import Recent
from isthmus.gateway.identity.vault import Vault
from isthmus.gateway.json import Json

if TYPE_CHECKING:
    from joserfc.jwk import ECKey

ALGORITHM = "ES256"


class PublicKey(NamedTuple):
    """A key that the gateway has signed with."""

    generation: int
    jwk: dict[str, Json]


class PublicKeyStore(Protocol):
    """Where public keys are kept, for good."""

    async def all(self) -> list[PublicKey]:
        """Newest first."""

    async def add(self, key: PublicKey) -> None: ...


class SigningKeys:
    """Signs with the newest key, and lists every key so that old signatures can still be checked."""

    def __init__(self, store: PublicKeyStore, vault: Vault) -> None:
        self._store = store
        self._vault = vault
        self._recent: Recent[ECKey] = Recent()

    async def jwt(self, claims: dict[str, Json]) -> str:
        from joserfc import jwt

        key = await self.current()
        return jwt.encode({"alg": ALGORITHM, "kid": key.kid}, claims, key)

    async def current(self) -> ECKey:
        return await self._recent.get(None, self._newest)

    async def published(self) -> dict[str, Json]:
        """The JWKS."""
        await self.current()
        return {"keys": [key.jwk for key in await self._store.all()]}

    async def _newest(self) -> ECKey:
        known = await self._store.all()
        generation = known[0].generation if known else 1
        key = self._derived(generation)
        if all(each.jwk["kid"] != key.kid for each in known):
            await self._store.add(PublicKey(generation, dict(key.as_dict(private=False))))
        return key

    def _derived(self, generation: int) -> ECKey:
        from cryptography.hazmat.primitives.asymmetric import ec
        from joserfc.jwk import ECKey

        curve = ec.SECP256R1()
        number = int.from_bytes(self._vault.derive(f"signing key {generation}")) % (curve.group_order - 1) + 1
        key = ECKey.import_key(ec.derive_private_key(number, curve), {"use": "sig", "alg": ALGORITHM})
        key.ensure_kid()
        return key
