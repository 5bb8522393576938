"""Forgetting a caller: in the home's database, and in a SQLite file that it has moved away from."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import asdict

from isthmus.adapters.store.database import Database
from isthmus.adapters.store.erasure.rows import CallerRows, Holdings
from isthmus.adapters.store.tasks import TaskRows
from isthmus.gateway.errors import Unavailable, Unknown
from isthmus.gateway.identity.callers import LOCAL
from isthmus.gateway.runner.scheduler import ROUND, end_run
from isthmus.gateway.service.tasks import is_id
from isthmus.gateway.storage.tasks import Preempted
from isthmus.gateway.tasks.states import State
from isthmus.wiring.parts import Parts
from isthmus.wiring.store import connected, location, sqlite_file

NOTICE = 4 * ROUND
"""Seconds that other processes get to stop a canceled run, and to tell its watchers, before its log is gone."""
_OWN_FILES = frozenset({".gitignore", "secret.key", "isthmus.db", "isthmus.db-wal", "isthmus.db-shm"})


@dataclass(frozen=True)
class Found:
    """What one database has of the caller."""

    where: str | Path
    database: Database
    rows: CallerRows
    holdings: Holdings


class Erasure:
    """What there is of one caller, and the erasing of it."""

    def __init__(self, parts: Parts, caller: str, found: list[Found]) -> None:
        self.found = found
        self._parts = parts
        self._caller = caller

    @property
    def other_files(self) -> list[Path]:
        """What somebody else has put in the state folder, such as a backup."""
        folder = sqlite_file(self._parts.gateway.home).parent
        return sorted(path for path in folder.iterdir() if path.name not in _OWN_FILES)

    async def perform(self) -> None:
        """Raises `Unavailable` if it could not be finished. Doing it again goes on from there."""
        try:
            await self._cancel_runs()
            await self._disconnect_accounts()
            for each in self.found:
                # The record comes first, so that nothing can be erased without one.
                await each.rows.trail.erase({"by": LOCAL, **asdict(each.holdings)})
                await each.rows.delete()
                await _rewrite(each.where)
            if any([await each.rows.has_runs() for each in self.found]):
                raise Unavailable("The caller has started a run meanwhile. `isthmus token revoke` stops that.")
        except Unavailable as obstacle:
            raise Unavailable(f"{obstacle} The erasure is not complete: run this command again.") from None

    async def _cancel_runs(self) -> None:
        gateway, canceled = self._parts.gateway, False
        for each in self.found:
            in_use = each.database is self._parts.database
            preempt = gateway.scheduler.preempt if in_use else TaskRows(each.database).preempt
            for root_id in await each.rows.unfinished():
                await preempt(root_id, _cancel)
                canceled = True
        if canceled:
            await asyncio.sleep(NOTICE)
            await gateway.services.finish_background(timeout=10)

    async def _disconnect_accounts(self) -> None:
        accounts = self._parts.accounts
        for _, card, _ in await accounts.tokens.accounts.all(self._caller):
            await accounts.connecting.disconnect(card, self._caller, by=LOCAL)


@asynccontextmanager
async def erasure_of(parts: Parts, caller: str) -> AsyncIterator[Erasure]:
    """Raises `Unknown`."""
    home = parts.gateway.home
    async with AsyncExitStack() as stack:
        databases = {location(home): parts.database}
        if (file := sqlite_file(home)).exists() and file not in databases:
            databases[file] = await stack.enter_async_context(connected(file))
        found = []
        for where, database in databases.items():
            rows = CallerRows(database, caller)
            if is_id(caller) and (holdings := await rows.holdings()):
                found.append(Found(where, database, rows, holdings))
        if not found:
            raise Unknown(
                f'There is no caller named "{caller[:100]}", so nothing was erased. '
                "Write the name exactly as `isthmus tasks list` or `isthmus token list` shows it."
            )
        yield Erasure(parts, caller, found)


def _cancel(preempted: Preempted) -> bool:
    return end_run(preempted, State.CANCELED, "canceled", "Canceled, because its caller is being erased.", by=LOCAL)


async def _rewrite(where: str | Path) -> None:
    if isinstance(where, Path):
        from isthmus.adapters.store.erasure import sqlite_files

        await asyncio.to_thread(sqlite_files.rewrite, where)
    else:
        from isthmus.adapters.store.erasure import postgres_files

        await postgres_files.rewrite(where)
