"""Numbered migrations. Each folder in migrations/ is one format version, applied whole or not at all.

A script named `NAME.sqlite.sql` or `NAME.postgres.sql` is for that engine alone.
"""

import re
from functools import cache
from pathlib import Path

from isthmus.adapters.store.database import Database, Dialect, Row, Transaction
from isthmus.gateway.errors import Refusal

MIGRATIONS = Path(__file__).with_name("migrations")
VERSION = max(int(folder.name) for folder in MIGRATIONS.iterdir() if folder.name.isdigit())
_CURRENT = "SELECT coalesce(max(version), 0) FROM migrations"


class NewerFormat(Refusal):
    """The database was written by a later release."""

    def __init__(self, found: int) -> None:
        super().__init__(
            f"The database is in format {found}, from a newer Isthmus; this one reads up to format {VERSION}. "
            "Upgrade Isthmus. The database was left as it is."
        )


def _scripts(version: int, dialect: Dialect | None = None) -> list[str]:
    files = sorted((MIGRATIONS / str(version)).glob("*.sql"))
    return [file.read_text(encoding="utf-8") for file in files if file.suffixes[:-1] in ([], [f".{dialect}"])]


@cache
def tables() -> frozenset[str]:
    """Every table that the migrations make on both engines."""
    scripts = (script for version in range(1, VERSION + 1) for script in _scripts(version))
    return frozenset(name for script in scripts for name in re.findall(r"CREATE TABLE (\w+)", script))


async def migrate(database: Database) -> None:
    """Writes nothing if the format is current, so a process can start beside one that is stuck, or on a full disk."""

    async def prepare(transaction: Transaction) -> None:
        transaction.put("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)")

    async def upgrade(transaction: Transaction) -> None:
        for version in range(_readable(await transaction.rows(_CURRENT)) + 1, VERSION + 1):
            for script in _scripts(version, database.dialect):
                transaction.put(script)
            transaction.put("INSERT INTO migrations VALUES ($1)", version)

    if not await database.has_table("migrations"):
        await database.write(prepare, "schema")
    if _readable(await database.rows(_CURRENT)) < VERSION:
        await database.write(upgrade, "schema")


def _readable(current: list[Row]) -> int:
    if (version := int(current[0][0])) > VERSION:
        raise NewerFormat(version)
    return version
