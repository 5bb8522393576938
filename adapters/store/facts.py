"""What the processes that share a database note for each other."""

from isthmus.adapters.store.database import Database


async def fact(database: Database, name: str) -> str | None:
    rows = await database.rows("SELECT value FROM facts WHERE name = $1", name)
    return rows[0][0] if rows else None


async def note(database: Database, name: str, value: str) -> None:
    sql = "INSERT INTO facts VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
    await database.execute(sql, name, value, lock=f"facts/{name}")
