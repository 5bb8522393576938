"""Reading parts, messages and states. Their shapes never clash, and peers mix them, so one reader takes them all."""

import base64
from typing import Literal

from isthmus.adapters.a2a.wire.fields import Fields
from isthmus.gateway.errors import Invalid
from isthmus.gateway.guard.windows import translated, windows
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import Data, File, Message, Part, Text, new_id
from isthmus.gateway.tasks.states import State

WRAPPED = "data_part_compat"
"""The A2A SDKs' mark on a data part whose `{"value": ...}` stands for something that is not an object."""

MAX_URL = 8192
_URL_SAFE = str.maketrans("-_", "+/", " \t\r\n=")
_ROLES: dict[str | int, Literal["user", "agent"]] = {
    **dict.fromkeys(("user", "ROLE_USER", 1), "user"),
    **dict.fromkeys(("agent", "ROLE_AGENT", "assistant", 2), "agent"),
}
_NUMBERED = ("submitted", "working", "completed", "failed", "canceled", "input-required", "rejected", "auth-required")
_STATES: dict[str | int, State] = {
    **{number: State(name) for number, name in enumerate(_NUMBERED, 1)},
    **{state.value: state for state in State},
    "cancelled": State.CANCELED,
}


def read_state(value: Json) -> State | None:
    """None for a state that is unknown, or is called so."""
    if isinstance(value, str):
        return _STATES.get(value.lower().removeprefix("task_state_").replace("_", "-"))
    return _STATES.get(value) if type(value) in (int, float) else None


def read_role(message: Fields) -> Literal["user", "agent"] | None:
    value = message.get("role")
    return _ROLES.get(value) if type(value) in (str, int) else None


def read_message(message: Fields, role: Literal["user", "agent"], parts: tuple[Part, ...]) -> Message:
    return Message(
        role,
        parts,
        message.line("messageId") or new_id(),
        message.metadata(),
        message.lines("extensions", MAX_URL),
        message.lines("referenceTaskIds"),
    )


def read_parts(holder: Fields) -> tuple[Part, ...]:
    """The parts of a caller's message."""
    # python-a2a sends one `content` in place of `parts`.
    found = holder.children("parts") or ([content] if (content := holder.child("content")) else [])
    parts = []
    for fields in found:
        part = read_part(fields)
        if part is None:
            raise Invalid(f'"{fields.path}" must be a text, file or data part, with its content.')
        parts.append(part)
    return tuple(parts)


def read_part(part: Fields) -> Part | None:
    """None for one of no known kind."""
    raw = part.raw
    kind = raw.get("kind") or raw.get("type")
    if kind is None:
        held = [name for name in ("text", "raw", "url", "file", "data") if raw.get(name) is not None]
        if len(held) > 1:
            raise Invalid(f'"{part.path}" must have only one of "{held[0]}" and "{held[1]}".')
        kind = held[0] if held else "data"
    metadata, media_type = part.metadata(), part.line("mediaType")
    if kind == "text" and (text := part.text("text")) is not None:
        return Text(text, media_type, metadata=metadata)
    if kind == "data" and "data" in raw:
        data = raw["data"]
        if metadata and metadata.get(WRAPPED) is True and isinstance(data, dict) and data.keys() == {"value"}:
            data, metadata = data["value"], {key: value for key, value in metadata.items() if key != WRAPPED} or None
        return Data(data, media_type, metadata=metadata)
    if kind in ("raw", "url"):
        return _file(part, part.text("filename"), media_type, "raw", "url", metadata)
    if kind == "file" and (file := part.child("file")):
        # fasta2a writes `data` and `url` for `bytes` and `uri`.
        content = "data" if file.get("bytes") is None else "bytes"
        url = "url" if file.get("uri") is None else "uri"
        return _file(file, file.text("name"), file.line("mimeType"), content, url, metadata)
    return None


def _file(
    file: Fields, name: str | None, media_type: str | None, content: str, url: str, metadata: dict[str, Json] | None
) -> File | None:
    encoded, address = file.text(content), file.text(url)
    if address and not encoded:
        return File(name or None, None, media_type, address, metadata=metadata)
    if encoded is None:
        return None
    digits = translated(encoded, _URL_SAFE)
    try:
        decoded = b"".join([base64.b64decode(each + "=" * (-len(each) % 4), validate=True) for each in windows(digits)])
    except ValueError:
        raise file.invalid(content, "is not valid base64") from None
    return File(name or None, decoded, media_type, metadata=metadata)
