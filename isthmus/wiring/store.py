"""Which database a home uses."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from isthmus.adapters.store.calls import CallRows
from isthmus.adapters.store.database import Database
from isthmus.adapters.store.schema import migrate
from isthmus.adapters.store.tasks import TaskRows
from isthmus.gateway.errors import Invalid
from isthmus.gateway.home.live import Home
from isthmus.wiring.files import state_folder

VARIABLE = "ISTHMUS_DATABASE"
SCHEMES = ("postgresql://", "postgres://")


def sqlite_file(home: Home) -> Path:
    return state_folder(home.path) / "isthmus.db"


def location(home: Home) -> str | Path:
    """A PostgreSQL URL, which may hold a password, or the path of a SQLite file."""
    return os.environ.get(VARIABLE, "").strip() or home.catalog.settings.database or sqlite_file(home)


async def _engine(where: str | Path, *, may_block: bool = False) -> Database:
    if isinstance(where, Path):
        from isthmus.adapters.store.sqlite import SQLite

        return await SQLite.open(where, may_block=may_block)
    if not where.startswith(SCHEMES):
        raise Invalid(f"A database's URL must start with postgresql://. For SQLite, leave {VARIABLE} unset.")
    try:
        from isthmus.adapters.store.postgres.engine import Postgres
    except ModuleNotFoundError as error:
        if error.name != "asyncpg":
            raise
        raise Invalid(
            'PostgreSQL needs its driver. Install Isthmus with the extra `postgres`, as in ".[postgres]".'
        ) from None
    return await Postgres.open(where)


@asynccontextmanager
async def connected(where: str | Path) -> AsyncIterator[Database]:
    database = await _engine(where)
    try:
        await migrate(database)
        yield database
    finally:
        await database.close()


@asynccontextmanager
async def opened(home: Home) -> AsyncIterator[Database]:
    async with connected(location(home)) as database:
        yield database


@asynccontextmanager
async def for_standby(where: str | Path) -> AsyncIterator[tuple[TaskRows, CallRows]]:
    """For another thread of a process that has the database open already."""
    database = await _engine(where, may_block=True)
    try:
        yield TaskRows(database), CallRows(database)
    finally:
        await database.close()
