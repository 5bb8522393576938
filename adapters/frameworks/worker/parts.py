"""The data classes that `isthmus` exports, for an environment that does not have it."""

import base64
import codecs
import dataclasses
import datetime
import enum
import inspect
import json
from dataclasses import KW_ONLY, dataclass, field, fields
from decimal import Decimal
from typing import Any
from uuid import UUID

from .channel import Message
from .content import plain


class Stopped(Exception):
    """The gateway refused something. Uncaught, it ends the task for the gateway's own reason."""

    refusal: int | None = None


class Failed(Stopped):
    """Fails the task, with a message that the caller is shown."""


@dataclass(frozen=True)
class _Part:
    """The base of the parts."""

    _: KW_ONLY
    metadata: dict[str, Any] | None = None
    sender: str | None = None


@dataclass(frozen=True)
class Text(_Part):
    """A piece of text."""

    text: str
    media_type: str | None = None


@dataclass(frozen=True)
class Data(_Part):
    """A JSON value."""

    data: Any
    media_type: str | None = None


@dataclass(frozen=True)
class File(_Part):
    """A file, carried as `content` or pointed to by `url`."""

    name: str | None = None
    content: bytes | str | None = None
    media_type: str | None = None
    url: str | None = None

    @property
    def text(self) -> str | None:
        if not isinstance(self.content, bytes):
            return self.content
        try:
            wide = self.content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            return self.content.decode("utf-16" if wide else "utf-8-sig")
        except UnicodeDecodeError:
            return None


_CLASSES: dict[str, type[_Part]] = {"text": Text, "data": Data, "file": File}


@dataclass(frozen=True)
class Reply:
    """Something that was said: the caller's answer to a question, or a message from earlier in the context."""

    role: str
    parts: tuple[_Part, ...]

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.parts if isinstance(part, Text) and part.text)

    @property
    def data(self) -> Any:
        return next((part.data for part in self.parts if isinstance(part, Data)), None)

    @property
    def files(self) -> tuple[File, ...]:
        return tuple(part for part in self.parts if isinstance(part, File))

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Result:
    """What another agent answered."""

    text: str
    data: Any
    files: tuple[_Part, ...]
    task_id: str
    context_id: str
    stop_reason: str
    cost_usd: float
    presumed_usd: float
    unmetered: bool

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Models:
    """What an SDK's client needs to make model calls that are charged to the run."""

    base_url: str
    api_key: str = field(repr=False)


class CallFailed(Stopped):
    """The agent that was called did not complete."""

    stop_reason: str
    result: Result


def read_parts(sent: list[Message]) -> tuple[_Part, ...]:
    def read(part: Message) -> _Part:
        keys = {name: value for name, value in part.items() if name != "type"}
        if "content" in keys:
            keys["content"] = base64.b64decode(keys["content"])
        return _CLASSES[part["type"]](**keys)

    return tuple(map(read, sent))


def read_result(sent: Message) -> Result:
    return Result(**{**sent, "files": read_parts(sent["files"])})


def written_parts(content: Any) -> list[Message]:
    """Whatever a function may return or emit, as the gateway reads parts."""
    if content is None:
        return []
    several = isinstance(content, list | tuple) and (not content or any(isinstance(each, _Part) for each in content))
    parts: list[Message] = json_copy(
        [_written(each) for each in (content if several else [content])], "What the agent produced"
    )
    return parts


def json_copy(value: Any, what: str) -> Any:
    """A copy through JSON, so that the first attempt sees exactly what a later one will read back."""
    try:
        return json.loads(json.dumps(value, default=_encodable), parse_constant=lambda _: None)
    except (TypeError, ValueError, RecursionError) as error:
        raise Failed(f"{what} cannot be stored as JSON: {error}") from error


def _written(value: Any) -> Any:
    if inspect.iscoroutine(value):
        value.close()
        raise Failed(f"The agent left out the `await` before `{value.__name__}(...)`.")
    return value if isinstance(value, _Part) else Text(value) if isinstance(value, str) else Data(value)


def _encodable(value: Any) -> Any:
    """The other types that the gateway's own encoder takes."""
    if isinstance(value, _Part):
        keys = {each.name: getattr(value, each.name) for each in fields(value)}
        if isinstance(keys.get("content"), str):
            keys["content"] = keys["content"].encode(errors="replace")
        return {"type": next(tag for tag, kind in _CLASSES.items() if isinstance(value, kind)), **keys}
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    if isinstance(
        value, bytes | bytearray | set | frozenset | enum.Enum | datetime.date | datetime.time | Decimal | UUID
    ):
        return plain(bytes(value) if isinstance(value, bytearray) else value)
    raise TypeError(f"Encoding objects of type {type(value).__name__} is unsupported")
