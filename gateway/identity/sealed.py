"""Secrets that must be read back, such as a caller's tokens for a remote. Each is sealed to its owner and its name."""

from __future__ import annotations

from typing import Generic, NamedTuple, Protocol, TypeVar

import msgspec

from isthmus.gateway.identity.vault import Vault

T = TypeVar("T")

GATEWAY = ""
"""The owner of what belongs to no caller."""


class SealedStore(Protocol):
    """Where sealed values are stored. One that has expired is as good as absent."""

    async def get(self, owner: str, name: str) -> bytes | None: ...

    async def names(self, owner: str | None, prefix: str) -> list[tuple[str, str]]:
        """Each owner and name, for one owner or for all."""

    async def put(
        self, owner: str, name: str, body: bytes | None, expires_at: int | None, replacing: bytes | None
    ) -> bool:
        """Stores `body`, or with None deletes. With `replacing`, only if that is what is stored."""

    async def claim(self, owner: str, name: str, body: bytes, until: int) -> bool:
        """True for one asker, in any process, until that time or the next `put`."""


class Stored(NamedTuple, Generic[T]):
    """A value, and its sealed form, which differs with each write and so serves as its version."""

    value: T
    sealed: bytes


class SealedValues(Generic[T]):
    """The sealed values of one type. One that another secret key sealed reads as absent."""

    def __init__(self, store: SealedStore, vault: Vault, kind: str, shape: type[T]) -> None:
        self._store = store
        self._vault = vault
        self._prefix = f"{kind}/"
        self._shape = shape

    async def get(self, owner: str, name: str) -> T | None:
        stored = await self.stored(owner, name)
        return stored.value if stored else None

    async def stored(self, owner: str, name: str) -> Stored[T] | None:
        sealed = await self._store.get(owner, self._prefix + name)
        if sealed is None or (plain := self._vault.unseal(self._purpose(owner, name), sealed)) is None:
            return None
        return Stored(msgspec.json.decode(plain, type=self._shape), sealed)

    async def names(self, owner: str | None) -> list[tuple[str, str]]:
        return [(each, name.removeprefix(self._prefix)) for each, name in await self._store.names(owner, self._prefix)]

    async def put(
        self, owner: str, name: str, value: T, *, expires_at: int | None = None, replacing: Stored[T] | None = None
    ) -> bool:
        sealed = self._vault.seal(self._purpose(owner, name), msgspec.json.encode(value))
        return await self._store.put(
            owner, self._prefix + name, sealed, expires_at, replacing.sealed if replacing else None
        )

    async def delete(self, owner: str, name: str, *, only: Stored[T] | None = None) -> bool:
        return await self._store.put(owner, self._prefix + name, None, None, only.sealed if only else None)

    async def claim(self, owner: str, name: str, stored: Stored[T], until: int) -> bool:
        return await self._store.claim(owner, self._prefix + name, stored.sealed, until)

    async def release(self, owner: str, name: str, stored: Stored[T]) -> None:
        await self._store.put(owner, self._prefix + name, stored.sealed, None, stored.sealed)

    def _purpose(self, owner: str, name: str) -> str:
        return f"{self._prefix}{name} of {owner}"
