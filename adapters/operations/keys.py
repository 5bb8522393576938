"""Listing, rotating and withdrawing the keys that the gateway signs with."""

from __future__ import annotations

from dataclasses import dataclass

from isthmus.adapters.operations.operation import Operation
from isthmus.gateway.audit.records import Record, Trail
from isthmus.gateway.clock import iso
from isthmus.gateway.errors import Forbidden
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.identity.signing import PublicKey, SigningKeys
from isthmus.gateway.json import Json


@dataclass(frozen=True)
class KeyStores:
    """The keys, and the trail in which changes to them are recorded."""

    keys: SigningKeys
    trail: Trail


def _require_admin(viewer: Caller) -> None:
    if not viewer.admin or viewer.agents is not None:
        raise Forbidden("Managing signing keys needs an admin's token that is not limited to some agents.")


class ListKeys(Operation[KeyStores], frozen=True, kw_only=True):
    """Every key that the gateway has had, newest first."""

    path = "/operations/keys"

    async def perform(self, source: KeyStores, viewer: Caller) -> Json:
        _require_admin(viewer)
        current = await source.keys.current()
        return {"keys": [_shown(key, key.id == current.kid) for key in await source.keys.all()]}


class RotateKey(Operation[KeyStores], frozen=True, kw_only=True):
    """Signs with a new key from now on. The earlier ones stay listed."""

    method = "POST"
    path = "/operations/keys/rotate"

    async def perform(self, source: KeyStores, viewer: Caller) -> Json:
        _require_admin(viewer)
        key = await source.keys.rotate()
        await source.trail.append([Record("key_rotated", detail={"key": key.kid, "by": viewer.name})])
        return {"current": key.kid}


class WithdrawKey(Operation[KeyStores], frozen=True, kw_only=True):
    """Stops listing a key, so that nothing which it signed verifies any more."""

    method = "POST"
    path = "/operations/keys/withdraw"

    which: str

    async def perform(self, source: KeyStores, viewer: Caller) -> Json:
        _require_admin(viewer)
        derivable = await source.keys.withdraw(self.which)
        await source.trail.append([Record("key_withdrawn", detail={"key": self.which, "by": viewer.name})])
        return {"withdrawn": self.which, "current": (await source.keys.current()).kid, "same_secret": derivable}


def _shown(key: PublicKey, current: bool) -> dict[str, Json]:
    return {
        "id": key.id,
        "status": "withdrawn" if key.withdrawn_at else "current" if current else "retired",
        "created_at": key.created_at and iso(key.created_at),
        "withdrawn_at": key.withdrawn_at and iso(key.withdrawn_at),
    }
