"""Messages and parts as a model is shown them. All that is not the model's own or the gateway's is marked as data."""

from __future__ import annotations

import base64
from collections.abc import Iterable

from isthmus.gateway.guard.marking import mark, note
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import GATEWAY, Data, File, Message, Part, Text, json_text

_SIGNATURES = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
    b"%PDF-": "application/pdf",
}


def media_type(file: File) -> str | None:
    """The type of a picture or PDF that a model can read, by its content: the API refuses a mislabelled one."""
    content = file.content or b""
    if content.startswith(b"RIFF") and content[8:12] == b"WEBP":
        return "image/webp"
    return next((kind for signature, kind in _SIGNATURES.items() if content.startswith(signature)), None)


def readable(file: File) -> bool:
    return media_type(file) is not None or file.text is not None


def blocks(parts: Iterable[Part], sender: str) -> list[Json]:
    """`sender` is who said the parts that do not name their own."""
    content: list[Json] = []
    for part in parts:
        if text := _words(part):
            content.append(_text(note(text) if part.sender == GATEWAY else mark(text, part.sender or sender)))
        if isinstance(part, File) and (kind := media_type(part)):
            source = {"type": "base64", "media_type": kind, "data": base64.b64encode(part.content or b"").decode()}
            content.append({"type": "document" if kind == "application/pdf" else "image", "source": source})
    return content or [_text(mark("(nothing)", sender))]


def turns(messages: Iterable[Message], sender: str) -> list[Json]:
    """The messages with neighbours of one role merged, so that roles alternate, starting with `user`."""
    merged: list[Json] = []
    for message in messages:
        if message.role == "user":
            role, content = "user", blocks(message.parts, sender)
        else:
            role, content = "assistant", [_text(text) for part in message.parts if (text := _words(part)).strip()]
        if merged and merged[-1]["role"] == role:
            merged[-1]["content"] += content
        elif content:
            merged.append({"role": role, "content": content})
    if merged and merged[0]["role"] != "user":
        merged.insert(0, {"role": "user", "content": [_text(note("Earlier messages are not shown."))]})
    return merged


def _words(part: Part) -> str:
    if isinstance(part, Text):
        return part.text
    if isinstance(part, Data):
        return json_text(part.data)
    title = f"File {part.name or 'without a name'}"
    if part.content is None:
        return f"{title}, at {part.url}"
    if media_type(part):
        return f"{title} follows."
    if (text := part.text) is not None:
        return f"{title}:\n{text}"
    return f"{title} ({part.media_type or 'unknown type'}, {len(part.content):,} bytes) cannot be shown."


def _text(text: str) -> Json:
    return {"type": "text", "text": text}
