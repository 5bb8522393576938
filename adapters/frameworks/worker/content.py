"""What goes into and comes out of an agent, in no framework's terms."""

import base64
import dataclasses
import datetime
import enum
import json
import math
import mimetypes
from collections.abc import Mapping
from typing import Any

from .channel import Message

_TEXT_TYPES = ("/json", "+json", "/xml", "/yaml", "/x-yaml", "/toml")


@dataclasses.dataclass(frozen=True)
class File:
    """A file from the caller or for the caller."""

    name: str | None
    media_type: str
    content: bytes

    @property
    def encoded(self) -> str:
        return base64.b64encode(self.content).decode()

    @property
    def kind(self) -> str:
        """Such as `image` or `audio`."""
        return self.media_type.partition("/")[0]

    @property
    def filename(self) -> str:
        return self.name or f"file{mimetypes.guess_extension(self.media_type) or ''}"

    def as_text(self) -> str | None:
        """A text file under its name. Every model API takes that, while few take a CSV or JSON file."""
        if self.kind != "text" and not self.media_type.endswith(_TEXT_TYPES):
            return None
        return f"{self.filename}:\n{self.content.decode(errors='replace')}"


def read_part(part: Message) -> str | File:
    """Data becomes JSON text, since no framework has a kind of content for it."""
    if "content" in part:
        name = part.get("name")
        media_type = part.get("media_type") or mimetypes.guess_type(name or "")[0] or "application/octet-stream"
        return File(name, media_type.partition(";")[0].strip().lower(), base64.b64decode(part["content"]))
    return str(part["text"]) if "text" in part else as_json(part["data"])


def as_json(value: Any) -> str:
    return json.dumps(plain(value), ensure_ascii=False)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else as_json(value)


def plain(value: Any) -> Any:
    """The value in JSON's types. What has no better form becomes its text."""
    if isinstance(value, enum.Enum):
        return plain(value.value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {as_text(plain(key)): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item) for item in value]
    return _plain_object(value)


def _plain_object(value: Any) -> Any:
    if isinstance(value, type):
        return value.__name__
    if hasattr(value, "model_dump"):
        try:
            return plain(value.model_dump(mode="json"))
        except ValueError:
            return plain(value.model_dump())
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)
