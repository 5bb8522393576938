"""Which database a home uses."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from adapters.store.database import Database
from adapters.store.schema import migrate
from adapters.store.sqlite import SQLite
from gateway.home.live import Home
from isthmus.wiring.files import state_folder


@asynccontextmanager
async def opened(home: Home) -> AsyncIterator[Database]:
    database = await SQLite.open(state_folder(home.path) / "isthmus.db")
    try:
        await migrate(database)
        yield database
    finally:
        await database.close()
