"""The names of people whom an identity provider knows only by a subject, such as `corp:00u1a2b3`."""

from collections.abc import Iterable

from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.identity.sealed import SealedValues
from isthmus.gateway.storage.tasks import Query, TaskStore

_SHOWN = "shown"


class People:
    """Finds the name to show for a caller, from their last sign-in or else their last run."""

    def __init__(self, signed_in: SealedValues[str], store: TaskStore) -> None:
        self._signed_in = signed_in
        self._store = store

    async def note(self, caller: Caller) -> None:
        if caller.display_name:
            await self._signed_in.put(caller.name, _SHOWN, caller.display_name)

    async def names(self, callers: Iterable[str]) -> dict[str, str]:
        """For those that have one. Only an issuer's callers, whose names have a colon, can."""
        found = {caller: await self._name(caller) for caller in set(callers) if ":" in caller}
        return {caller: name for caller, name in found.items() if name}

    async def _name(self, caller: str) -> str | None:
        if name := await self._signed_in.get(caller, _SHOWN):
            return name
        latest = await self._store.find(Query(caller=caller, limit=1))
        return latest[0].caller.display_name if latest else None
