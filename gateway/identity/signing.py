"""The key that the gateway signs with. It is derived from the home's secret, so replicas share it unstored."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, Protocol

from isthmus.gateway.clock import now
from isthmus.gateway.errors import Invalid, Unavailable
from isthmus.gateway.identity.recent import Recent
from isthmus.gateway.identity.signatures import ALGORITHM
from isthmus.gateway.identity.vault import Vault
from isthmus.gateway.json import Json

if TYPE_CHECKING:
    from joserfc.jwk import ECKey


class PublicKey(NamedTuple):
    """A key that the gateway has signed with."""

    generation: int
    jwk: dict[str, Json]
    created_at: int | None
    withdrawn_at: int | None = None

    @property
    def id(self) -> str:
        return str(self.jwk["kid"])


class PublicKeyStore(Protocol):
    """Where public keys are kept, for good."""

    async def all(self) -> list[PublicKey]:
        """Newest first."""

    async def add(self, key: PublicKey) -> None: ...

    async def withdraw(self, key_id: str, at: int) -> None: ...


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
        """The JWKS. A process whose own key is withdrawn gives it too, or partners would go on trusting that key."""
        with suppress(Unavailable):
            await self.current()
        return {"keys": [key.jwk for key in await self.all() if key.withdrawn_at is None]}

    async def all(self) -> list[PublicKey]:
        return await self._store.all()

    async def rotate(self) -> ECKey:
        """Other processes follow within a second, each when it next looks for the newest key."""
        generation = _generation(await self.all()) + 1
        await self._list(generation, self._derived(generation))
        self._recent.clear()
        return await self.current()

    async def withdraw(self, key_id: str) -> bool:
        """Returns whether the key came from the secret that is still in use."""
        known = await self.all()
        if (key := next((each for each in known if each.id == key_id), None)) is None:
            raise Invalid(f'There is no key "{key_id[:100]}". `isthmus keys list` shows them.')
        ours = self._derived(key.generation).kid == key_id
        # A key of the newest generation that is not ours stops only the processes that still have its secret.
        if ours and key.generation == _generation(known):
            await self.rotate()
        await self._store.withdraw(key_id, now())
        return ours

    async def _newest(self) -> ECKey:
        known = await self.all()
        generation = _generation(known)
        key = self._derived(generation)
        listed = next((each for each in known if each.id == key.kid), None)
        if listed is None:
            await self._list(generation, key)
        elif listed.withdrawn_at is not None:
            raise Unavailable(
                "This process's signing key has been withdrawn. Restart it with the new secret key, or if that has "
                "not changed, run `isthmus keys rotate`."
            )
        return key

    async def _list(self, generation: int, key: ECKey) -> None:
        await self._store.add(PublicKey(generation, dict(key.as_dict(private=False)), now()))

    def _derived(self, generation: int) -> ECKey:
        from cryptography.hazmat.primitives.asymmetric import ec
        from joserfc.jwk import ECKey

        curve = ec.SECP256R1()
        number = int.from_bytes(self._vault.derive(f"signing key {generation}")) % (curve.group_order - 1) + 1
        key = ECKey.import_key(ec.derive_private_key(number, curve), {"use": "sig", "alg": ALGORITHM})
        key.ensure_kid()
        return key


def _generation(known: list[PublicKey]) -> int:
    return known[0].generation if known else 1
