"""What the processes that share a database note for each other."""

from isthmus.adapters.store.database import Database


async def fact(database: Database, name: str) -> str | None:
    rows = await database.rows("SELECT value FROM facts WHERE name = $1", name)
    return rows[0][0] if rows else None


async def note(database: Database, name: str, value: str) -> None:
    sql = "INSERT INTO facts VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
    await database.execute(sql, name, value, lock=f"facts/{name}")


class FactRows:
    """Facts that several processes may try to change at once."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, name: str) -> str | None:
        return await fact(self._database, name)

    async def swap(self, name: str, old: str | None, new: str | None) -> bool:
        """Changes it only if it is `old`. Returns whether it is `new` afterwards."""
        execute, lock = self._database.execute, f"facts/{name}"
        if new is None:
            await execute("DELETE FROM facts WHERE name = $1 AND value = $2", name, old, lock=lock)
        elif old is None:
            await execute("INSERT INTO facts VALUES ($1, $2) ON CONFLICT DO NOTHING", name, new, lock=lock)
        else:
            await execute("UPDATE facts SET value = $1 WHERE name = $2 AND value = $3", new, name, old, lock=lock)
        return await self.get(name) == new
