"""Messages and parts as a model is shown them. All that is not the model's own or the gateway's is marked as data."""

from __future__ import annotations

import base64
import mimetypes
from collections.abc import Iterable, Iterator

from isthmus.gateway.guard.marking import mark, note
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import GATEWAY, Data, File, Message, Part, Text, json_text

PDF = "application/pdf"
_MEDIA = ("image", "document")
_LONGEST_CALL = 2_000
_SIGNATURES = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
    b"%PDF-": PDF,
}


def media_type(file: File) -> str | None:
    """The type of a picture or PDF that a model can read, by its content: the API refuses a mislabelled one."""
    content = file.content or b""
    if content.startswith(b"RIFF") and content[8:12] == b"WEBP":
        return "image/webp"
    return next((kind for signature, kind in _SIGNATURES.items() if content.startswith(signature)), None)


def unreadable(file: File) -> str | None:
    """Why a model cannot be shown the file, if it cannot."""
    if media_type(file) is not None or file.text is not None:
        return None
    kinds = (file.media_type or "", mimetypes.guess_type(file.name or "")[0] or "")
    if any(kind.startswith("text/") for kind in kinds) or b"\0" not in (file.content or b"\0"):
        return "Its encoding is not UTF-8. If it is text, save it as UTF-8 (in Excel, as CSV UTF-8)."
    return "A model takes text, PDF, PNG, JPEG, GIF and WebP files."


def blocks(parts: Iterable[Part], sender: str) -> list[Json]:
    """`sender` is who said the parts that do not name their own."""
    content: list[Json] = []
    for part in parts:
        if text := words(part):
            content.append(_text(note(text) if part.sender == GATEWAY else mark(text, part.sender or sender)))
        if isinstance(part, File) and (kind := media_type(part)):
            source = {"type": "base64", "media_type": kind, "data": base64.b64encode(part.content or b"").decode()}
            content.append({"type": "document" if kind == PDF else "image", "source": source})
    return content or [_text(mark("(nothing)", sender))]


def turns(messages: Iterable[Message], sender: str) -> list[Json]:
    """The messages with neighbours of one role merged, so that roles alternate, starting with `user`."""
    merged: list[Json] = []
    for message in messages:
        if message.role == "user":
            role, content = "user", blocks(message.parts, sender)
        else:
            role, content = "assistant", [_text(text) for part in message.parts if (text := words(part)).strip()]
        if merged and merged[-1]["role"] == role:
            merged[-1]["content"] += content
        elif content:
            merged.append({"role": role, "content": content})
    if merged and merged[0]["role"] != "user":
        merged.insert(0, {"role": "user", "content": [_text(note("Earlier messages are not shown."))]})
    return merged


def extended(messages: list[Json], written: list[Json], results: list[Json]) -> list[Json]:
    """The transcript only ever grows. A paused turn goes on in the same `assistant` message."""
    content = [block for block in written if block["type"] != "text" or block["text"].strip()]
    if messages[-1]["role"] == "assistant":
        messages, content = messages[:-1], messages[-1]["content"] + content
    new = [{"role": role, "content": each} for role, each in (("assistant", content), ("user", results)) if each]
    return [*messages, *new]


def followed_by(messages: list[Json], content: list[Json]) -> list[Json]:
    """The messages, with `content` as the end of the last `user` turn."""
    if messages and messages[-1]["role"] == "user":
        messages, content = messages[:-1], messages[-1]["content"] + content
    return [*messages, {"role": "user", "content": content}]


def media_in(messages: list[Json]) -> list[Json]:
    return [block for message in messages for block in _unnested(message) if block["type"] in _MEDIA]


def retold(messages: list[Json], *, media: bool) -> list[Json]:
    """The messages as the content of one `user` turn: with no thinking, and the model's own words as data."""
    content: list[Json] = []
    for message in messages:
        for block in _unnested(message):
            if block["type"] in _MEDIA:
                content.append(block if media else _text(note("That file could not be shown.")))
            elif block["type"] == "tool_use":
                call = f"Called {block['name']}: {json_text(block['input'])}"
                content.append(_text(mark(call[:_LONGEST_CALL], "you")))
            elif block["type"] == "text":
                content.append(block if message["role"] == "user" else _text(mark(block["text"], "you")))
    return content


def _unnested(message: Json) -> Iterator[Json]:
    for block in message["content"]:
        yield from block["content"] if block["type"] == "tool_result" else [block]


def title_of(file: File) -> str:
    return f"File {file.name or 'without a name'}"


def words(part: Part) -> str:
    if isinstance(part, Text):
        return part.text
    if isinstance(part, Data):
        return json_text(part.data)
    title = title_of(part)
    if part.content is None:
        return f"{title}, at {part.url}"
    if media_type(part):
        return f"{title} follows."
    if (text := part.text) is not None:
        return f"{title}:\n{text}"
    about = f"{part.media_type or 'unknown type'}, {len(part.content):,} bytes"
    return f"{title} ({about}) cannot be shown. {unreadable(part)}"


def _text(text: str) -> Json:
    return {"type": "text", "text": text}
