"""What can be read of a task, under which name, and how much of it fits in one result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from isthmus.gateway.errors import Unknown
from isthmus.gateway.json import Json
from isthmus.gateway.phrases import quotation
from isthmus.gateway.tasks.parts import Data, File, Message, Part, Text, json_text
from isthmus.gateway.tasks.task import TaskView

TASKS_URI = "isthmus://tasks/"
TRANSCRIPT = "transcript"
STATUS = "status"


class Output(NamedTuple):
    """An artifact, or one part of it. Its `key` is what `task_read` takes, and ends its URI."""

    key: str
    name: str
    parts: tuple[Part, ...]

    def each(self) -> list[Output]:
        return [
            Output(f"{self.key}/{number}", (isinstance(part, File) and part.name) or self.name, (part,))
            for number, part in enumerate(self.parts, 1)
        ]


def outputs(view: TaskView) -> dict[str, Output]:
    """The artifacts, and a transcript of the turns so far until the conversation has written its own."""
    found = [Output(quote(each.id, safe=""), each.name or each.id, each.parts) for each in view.artifacts]
    if not any(output.name == TRANSCRIPT for output in found) and (turns := turns_of(view)):
        transcript = "\n\n".join(spoken(turn_of(message)) for message in turns)
        found.append(Output(TRANSCRIPT, TRANSCRIPT, (Text(transcript, media_type="text/markdown"),)))
    return {output.key: output for output in found}


def status_of(view: TaskView) -> Output:
    """The question or the reason, which may carry data and files too. No artifact's key has an `@`."""
    message = view.task.status.message
    return Output(f"@{STATUS}", STATUS, message.parts if message else ())


def find(view: TaskView, wanted: str) -> Output:
    """By key, or failing that by an artifact's or a file's name."""
    wholes = outputs(view)
    candidates = [*wholes.values(), status_of(view)]
    candidates += [part for whole in list(candidates) for part in whole.each()]
    matches = [each for each in candidates if each.key == wanted] or [
        each for each in candidates if each.name == wanted
    ]
    if not matches:
        has = clip(", ".join(wholes), 1000) or "none yet"
        raise Unknown(f'Task "{view.task.id}" has no artifact "{wanted[:100]}". It has: {has}.')
    return matches[0]


def uri_of(view: TaskView, output: Output) -> str:
    return f"{TASKS_URI}{view.task.id}/{output.key}"


def turns_of(view: TaskView) -> list[Message]:
    return [each for each in view.history if each.is_turn]


def turn_of(message: Message) -> dict[str, Json]:
    about = message.metadata or {}
    return {"turn": about.get("turn"), "speaker": clip(str(about["speaker"]), 100), "text": message.text}


def spoken(turn: dict[str, Json]) -> str:
    return f"Turn {turn['turn']}, {turn['speaker']}:\n{quotation(turn['text'])}"


def as_text(parts: Sequence[Part]) -> str:
    return "\n\n".join(filter(None, map(_as_text, parts)))


def _as_text(part: Part) -> str | None:
    if isinstance(part, Text):
        return part.text
    return json_text(part.data) if isinstance(part, Data) else file_text(part) or part.url


def file_text(file: File) -> str | None:
    """The content, if sending it as text changes no byte."""
    if file.content is None or b"\0" in file.content or (file.media_type or "").endswith("/pdf"):
        return None
    try:
        return file.content.decode()
    except UnicodeDecodeError:
        return None


def size(value: Json) -> int:
    """Bytes of JSON. Clients limit tokens, which follow bytes more closely than they follow characters."""
    return len(msgspec.json.encode(value))


def fitting(text: str, room: int) -> str:
    """As much of the start of `text` as fits in `room` bytes of JSON."""
    text = text[: max(room, 0)]
    while text and (taken := size(text)) > room:
        text = text[: len(text) * room // taken]
    return text


def clip(text: str, room: int) -> str:
    start = fitting(text, room)
    return text if len(start) == len(text) else f"{start}…"
