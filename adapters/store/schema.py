"""Numbered migrations. Each folder in migrations/ is one format version, applied whole or not at all."""

from pathlib import Path

from adapters.store.database import Database, Transaction
from gateway.errors import Refusal

MIGRATIONS = Path(__file__).with_name("migrations")
VERSION = max(int(folder.name) for folder in MIGRATIONS.iterdir() if folder.name.isdigit())


class NewerFormat(Refusal):
    def __init__(self, found: int) -> None:
        super().__init__(
            f"The database is in format {found}, from a newer Isthmus; this one reads up to format {VERSION}. "
            "Upgrade Isthmus. The database was left as it is."
        )


async def migrate(database: Database) -> None:
    async def prepare(transaction: Transaction) -> None:
        transaction.put("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)")

    async def upgrade(transaction: Transaction) -> None:
        [(current,)] = await transaction.rows("SELECT coalesce(max(version), 0) FROM migrations")
        if current > VERSION:
            raise NewerFormat(current)
        for version in range(current + 1, VERSION + 1):
            for script in sorted((MIGRATIONS / str(version)).glob("*.sql")):
                transaction.put(script.read_text(encoding="utf-8"))
            transaction.put("INSERT INTO migrations VALUES ($1)", version)

    await database.write(prepare, "schema")
    await database.write(upgrade, "schema")
