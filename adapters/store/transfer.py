"""Copying a SQLite database into an empty PostgreSQL one of the same format, whole or not at all."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import Any

import apsw
import asyncpg

from isthmus.adapters.store.postgres.connections import cause, connect, unavailable
from isthmus.adapters.store.postgres.url import DatabaseUrl
from isthmus.adapters.store.schema import tables
from isthmus.gateway.errors import Invalid, Unavailable


async def transfer(path: Path, url: str) -> dict[str, int]:
    """The number of rows in each table."""
    try:
        with closing(apsw.Connection(str(path), apsw.SQLITE_OPEN_READWRITE)) as source:
            # This fails while any other process has the file open, and then keeps them out.
            source.execute("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE").fetchall()
            target = await connect(DatabaseUrl.read(url))
            try:
                await target.execute("SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0")
                async with target.transaction():
                    return await _copy(source, target)
            finally:
                target.terminate()
    except apsw.BusyError:
        raise Invalid(
            "Another process has this home's database open, and what it wrote next would be left behind. "
            "Stop `isthmus serve` and every `isthmus mcp` first."
        ) from None
    except apsw.Error as error:
        raise Unavailable(f"Nothing was copied: {error}.") from error
    except Exception as error:
        if cause(error):
            raise unavailable(error) from None
        raise


async def _copy(source: apsw.Connection, target: asyncpg.Connection[Any]) -> dict[str, int]:
    names = sorted(tables())
    await target.execute(f"LOCK TABLE {', '.join(names)}")
    for name in names:
        if await target.fetch(f"SELECT 1 FROM {name} LIMIT 1"):
            raise Invalid(f'The PostgreSQL database is not empty: "{name}" has rows. Copy into a new one.')
    counts = {}
    for name in names:
        columns = [str(column) for (column,) in source.execute("SELECT name FROM pragma_table_info(?)", (name,))]
        # Not the cursor itself, which the driver would take for an asynchronous one.
        records = (row for row in source.execute(f"SELECT * FROM {name}"))
        done = await target.copy_records_to_table(name, records=records, columns=columns)
        counts[name] = int(done.split()[1])
    for table, last in source.execute("SELECT name, seq FROM sqlite_sequence WHERE seq > 0").fetchall():
        await target.execute(
            "SELECT setval(pg_get_serial_sequence($1, attname), $2) FROM pg_attribute"
            " WHERE attrelid = to_regclass($1) AND attidentity <> ''",
            *(table, last),
        )
    await target.execute(f"ANALYZE {', '.join(names)}")
    return counts
