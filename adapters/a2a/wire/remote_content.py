"""Reading a remote agent's parts, messages and artifacts, so that a fault in one field costs only that field."""

import email.message
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from isthmus.adapters.a2a.wire.content import MAX_URL, read_part
from isthmus.adapters.a2a.wire.fields import Fields
from isthmus.gateway.errors import Invalid
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import Artifact, Data, File, Message, Part, Text, new_id

T = TypeVar("T")

MAX_REMOTE_ID = 2048


def optional(read: Callable[..., T | None], *arguments: object) -> T | None:
    """A field, or None if it cannot be read."""
    try:
        return read(*arguments)
    except Invalid:
        return None


def objects(holder: Fields, name: str) -> list[Fields]:
    return [Fields(value, name) for value in _items(holder.get(name)) if isinstance(value, dict)]


def remote_message(message: Fields) -> Message | None:
    if not (parts := _parts(message)):
        return None
    return Message(
        "agent",
        parts,
        optional(message.line, "messageId") or new_id(),
        optional(message.metadata),
        optional(message.lines, "extensions", MAX_URL) or (),
        optional(message.lines, "referenceTaskIds", MAX_REMOTE_ID) or (),
    )


def remote_artifact(artifact: Fields, artifact_id: str) -> Artifact:
    return Artifact(
        artifact_id,
        _parts(artifact),
        optional(artifact.text, "name"),
        optional(artifact.text, "description"),
        optional(artifact.metadata),
        optional(artifact.lines, "extensions", MAX_URL) or (),
    )


def _items(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _parts(holder: Fields) -> tuple[Part, ...]:
    # python-a2a sends one `content` in place of `parts`.
    return tuple(_part(value) for value in _items(holder.get("parts") or holder.get("content")) if value is not None)


def _part(value: Json) -> Part:
    """One that cannot be read is kept as data."""
    if isinstance(value, str):
        return Text(value)
    if not isinstance(value, dict):
        return Data(value)
    # The Python SDK's parts have this wrapper when they are dumped field by field.
    fields = value["root"] if value.keys() == {"root"} and isinstance(value["root"], dict) else value
    if not isinstance(fields.get("metadata"), dict | None):
        fields = {**fields, "metadata": None}
    part = optional(read_part, Fields(fields, "part")) or Data(value)
    return _as_text(part) if isinstance(part, File) else part


def _as_text(file: File) -> Part:
    """Plain text that has no name is no file, but words in base64."""
    if file.name or file.content is None or not file.media_type:
        return file
    if file.media_type.lower().startswith(("text/plain", "text/markdown")):
        header = email.message.Message()
        header["Content-Type"] = file.media_type
        with suppress(ValueError, LookupError):
            return Text(file.content.decode(header.get_content_charset("utf-8-sig")), metadata=file.metadata)
    return file
