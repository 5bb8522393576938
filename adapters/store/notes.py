"""Agents' notes."""

import msgspec

from isthmus.adapters.store.database import Database
from isthmus.gateway.kinds.model.memory import Note


class NoteRows:
    """The `Notes` in the database."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def all(self, caller: str, card: str) -> list[Note]:
        rows = await self._database.rows(
            "SELECT body FROM notes WHERE caller = $1 AND card = $2 ORDER BY title", caller, card
        )
        return [msgspec.json.decode(row[0], type=Note) for row in rows]

    async def put(self, caller: str, card: str, note: Note) -> None:
        if note.text:
            await self._database.execute(
                "INSERT INTO notes VALUES ($1, $2, $3, $4)"
                " ON CONFLICT (caller, card, title) DO UPDATE SET body = excluded.body",
                *(caller, card, note.title, msgspec.json.encode(note)),
                lock="notes",
            )
        else:
            await self._database.execute(
                "DELETE FROM notes WHERE caller = $1 AND card = $2 AND title = $3",
                caller,
                card,
                note.title,
                lock="notes",
            )
