"""The key from which the salts of what receipts withhold are derived."""

import secrets

from isthmus.adapters.store.database import Database

_NAME = "receipt salt key"


async def salt_key(database: Database) -> bytes:
    """Made on first use. It is kept beside the text that it hides, so it outlasts a change of the home's secret."""
    while not (rows := await database.rows("SELECT value FROM facts WHERE name = $1", _NAME)):
        sql = "INSERT INTO facts VALUES ($1, $2) ON CONFLICT DO NOTHING"
        await database.execute(sql, _NAME, secrets.token_hex(32), lock="keys")
    return bytes.fromhex(rows[0][0])
