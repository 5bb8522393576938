"""The rows that a person reads when reviewing runs."""

from typing import Any

import msgspec
from pydantic_core import from_json

from isthmus.adapters.store.database import Database, Row
from isthmus.gateway.audit.records import Record
from isthmus.gateway.clock import FOR_EVER
from isthmus.gateway.tasks.parts import Message, json_text

OPENING_BYTES = 4096
# Word for word the condition of the index audit_decisions, which is used only then.
_DECIDED = """SELECT id, body FROM audit WHERE substr(body, 1, 17) = CAST('{"kind":"decided"' AS BYTEA)"""
_record = msgspec.json.Decoder(Record).decode
_message = msgspec.json.Decoder(Message).decode


class ReviewRows:
    """The `ReviewStore` in the database."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def openings(self, task_ids: list[str]) -> dict[str, str]:
        sql = f"SELECT task_id, substr(body, 1, {OPENING_BYTES}) FROM events WHERE task_id = ANY($1) AND seq = 1"
        return {task_id: _opening(start) for task_id, start in await self._database.scan(sql, task_ids)}

    async def unread(self, root_id: str) -> list[Message]:
        rows = await self._database.scan("SELECT body FROM inbox WHERE root_id = $1 ORDER BY id", root_id)
        return [_message(body) for (body,) in rows]

    async def decisions(self, before: int | None, limit: int) -> list[tuple[int, Record]]:
        sql = f"{_DECIDED} AND id < $1 ORDER BY id DESC LIMIT {limit:d}"
        return _numbered(await self._database.scan(sql, before or FOR_EVER))

    async def decisions_naming(self, identifier: str) -> list[tuple[int, Record]]:
        holds = "position($1 IN body) > 0" if self._database.dialect == "postgres" else "instr(body, $1) > 0"
        return _numbered(await self._database.scan(f"{_DECIDED} AND {holds} ORDER BY id", identifier.encode()))


def _numbered(rows: list[Row]) -> list[tuple[int, Record]]:
    return [(number, _record(body)) for number, body in rows]


def _opening(start: bytes) -> str:
    """A first message may hold large files, so only the start of its JSON is read."""
    event = from_json(start.decode(errors="ignore"), allow_partial="trailing-strings")
    return " ".join(filter(None, map(_wording, event.get("message", {}).get("parts", ()))))


def _wording(part: dict[str, Any]) -> str:
    if part.get("type") == "file":
        return f"(file: {part.get('name', 'unnamed')})"
    return json_text(part["data"]) if "data" in part else str(part.get("text", ""))
