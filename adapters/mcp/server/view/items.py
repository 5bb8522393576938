"""A task's log as the items of the view's transcript, and its outputs as the view's outcome."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from isthmus.adapters.mcp.server.content import media_type
from isthmus.adapters.mcp.server.outputs import Output as Readable
from isthmus.adapters.mcp.server.outputs import clip, fitting, outputs, size, status_of, uri_of
from isthmus.adapters.mcp.server.results import Result
from isthmus.gateway.money import dollars, from_usd
from isthmus.gateway.offload import size_of
from isthmus.gateway.tasks.events import Entry, Event, Output, Received, Status
from isthmus.gateway.tasks.parts import ANSWER, Data, File, Message, Text, answer_of, text_of, wording
from isthmus.gateway.tasks.task import Task, TaskView

# In bytes of JSON. An update stays under the megabyte at which clients refuse a message, even when escaped twice.
_TEXT_BYTES = 100_000
_PAGE_BYTES = 150_000
_NAME_BYTES = 200
_MOST_FILES = 50

Redact = Callable[[str], str]


def page_of(task: Task, entries: Sequence[Entry], redact: Redact) -> tuple[list[Result], int | None]:
    """The entries' items, and if they did not all fit, the number of the last entry that did."""
    items: list[Result] = []
    room = _PAGE_BYTES
    for entry in entries:
        if item := _item(task, entry.event, redact):
            items.append(item)
            room -= size(item)
            if room <= 0:
                return items, entry.seq
    return items, None


def _item(task: Task, event: Event, redact: Redact) -> Result | None:
    match event:
        case Received(message=message):
            # What agents say is stored without secrets, and what callers say as it came.
            return {"kind": "sent", "id": message.id, "by": message.by, **_cut(redact(wording(message.parts)))}
        case Status(message=Message() as message) if event.waiting and event.waiting.kind == "answer":
            speaker = clip(message.author or task.agent, _NAME_BYTES)
            return {"kind": "question", "speaker": speaker, **_cut(_question(message))}
        case Status(message=Message() as message) if event.is_turn and event.state.running:
            return _turn(message)
        case Output(artifact=artifact, append=append) if artifact.id == ANSWER and not task.state.finished:
            return {"kind": "draft", "append": append, **_cut(text_of(artifact.parts))}
    return None


def _question(message: Message) -> str:
    """The fields that it asks for are shown as a form instead."""
    parts = (p for p in message.parts if not (isinstance(p, Data) and isinstance(p.data, dict) and "schema" in p.data))
    return wording(parts)


def _turn(message: Message) -> Result:
    """A remote can write its own metadata, so no value's type is trusted."""
    about = message.metadata or {}
    labels = [f"{word} {about[key]}" for key, word in (("turn", "turn"), ("agent", "in")) if key in about]
    if isinstance(hearers := about.get("to"), list):
        labels.append(f"only to {', '.join(map(str, hearers)) or 'nobody'}")
    if isinstance(cost := about.get("cost_usd"), float) and 0 < cost < 1e9:
        labels.append(dollars(from_usd(cost)))
    return {
        "kind": "turn",
        "speaker": clip(str(about["speaker"]), _NAME_BYTES),
        "labels": [clip(label, _NAME_BYTES) for label in labels],
        **_cut(wording(message.parts)),
    }


def _cut(text: str) -> Result:
    start = fitting(text, _TEXT_BYTES)
    return {"text": start, "omitted": len(text) - len(start)}


def outcome_of(view: TaskView) -> Result:
    """The answer's text, and where every other output can be read."""
    text = _cut(text_of(answer_of(view.artifacts)))
    status = status_of(view)
    written_out = {status.key} if text["omitted"] else {status.key, ANSWER}
    files = [
        _file(view, piece)
        for whole in (*outputs(view).values(), status)
        for piece in whole.each()
        if not (whole.key in written_out and isinstance(piece.parts[0], Text))
    ]
    return {**text, "files": files[:_MOST_FILES], "unlisted": len(files[_MOST_FILES:])}


def _file(view: TaskView, piece: Readable) -> Result:
    [part] = piece.parts
    shown = {"name": clip(piece.name, _NAME_BYTES), "media_type": clip(media_type(part), _NAME_BYTES)}
    if not isinstance(part, File):
        return shown | {"uri": uri_of(view, piece), "bytes": size_of(part)}
    if part.content is None:
        return shown | {"url": clip(part.url or "", 1000)}
    return shown | {"uri": uri_of(view, piece), "bytes": len(part.content)}
