"""A task as a tool's result. Some clients show their model only the text, and others only the structure."""

from __future__ import annotations

from collections.abc import Sequence

from isthmus.adapters.mcp.server.content import MEDIA_ROOM, Attachments, media_type
from isthmus.adapters.mcp.server.outputs import (
    TRANSCRIPT,
    Output,
    as_text,
    clip,
    file_text,
    find,
    fitting,
    outputs,
    size,
    spoken,
    status_of,
    turn_of,
    turns_of,
    uri_of,
)
from isthmus.gateway.clock import iso
from isthmus.gateway.errors import Invalid, NotConnected, RateLimited
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import ANSWER, Data, File, files_of, json_text
from isthmus.gateway.tasks.repeats import spells, without_copies, wraps
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import Task, TaskView

Result = dict[str, Json]

# In bytes of JSON. Claude Code takes 45,000 characters inline; `_WHOLE` leaves a margin for the labels.
PAGE = 28_000
_WHOLE = 40_000
_TURNS = 8_000
_ONE_TURN = 3_500
_CAVEATS = ("presumed_usd", "unmetered")
_NOTE = 2_000
_LIST = 3_000


def task_result(view: TaskView, version: str, *, as_error: bool = True) -> Result:
    """`as_error` is whether a task that ended without completing makes the call an error."""
    task, wholes, status = view.task, outputs(view), status_of(view)
    completed = task.state is State.COMPLETED
    whole = _text_of(view)
    text = fitting(whole, PAGE)
    shown = _outline(task, text)
    steps = [_read_on(task, None, len(text), len(whole)), _next_step(task)]
    if completed and view.note and view.note != whole:
        shown["note"] = clip(view.note, _NOTE)
    elif not completed:
        _add_progress(shown, view, PAGE - size(text))

    sources = [status] if task.state.paused else [*wholes.values(), status] if task.state.finished else []
    pieces = [(piece, piece.parts[0]) for source in sources for piece in source.each()]
    others = [each for each in wholes.values() if each.key != ANSWER or _data_parts(each) > 1]
    if listed := _first([{"artifact": each.key, "name": clip(each.name, 100)} for each in others]):
        shown["artifacts"] = listed
    for piece, part in pieces:
        if isinstance(part, Data):
            attachable = [file for file in files_of(view.parts) if len(file.content or b"") <= MEDIA_ROOM]
            data = without_copies(part.data, attachable)
            if size(data) <= _WHOLE - _LIST - size(shown):
                shown["data"] = data
            else:
                steps.append(f"The data is too large to show here: {_reading(task, piece.key)} gives it.")
            break

    attachments = Attachments(version, _WHOLE - _LIST - size(shown))
    files = [_file(view, piece, part, attachments) for piece, part in pieces if isinstance(part, File)]
    if files:
        shown["files"] = _first(files)
    if len(shown.get("files", ())) < len(files) or len(listed) < len(others):
        steps.append("There are more outputs than are listed here. They are all among this server's resources.")
    if TRANSCRIPT in wholes and task.state.finished:
        steps.append(f"For every turn, call {_reading(task, TRANSCRIPT)}.")
    shown["next"] = " ".join(filter(None, steps)) or None
    failed = as_error and task.state.finished and not completed
    content = _content(shown, attachments)
    if completed and shown["data"] is not None and spells(text, shown["data"]):
        shown["text"] = ""  # It is the first block of the content, and here it is the data.
    return _result(content, shown, failed)


def page_result(view: TaskView, version: str, artifact: str | None, offset: int) -> Result:
    task, attachments = view.task, Attachments(version, _LIST)
    output = None if artifact is None else find(view, artifact)
    whole = _text_of(view) if output is None else as_text(output.parts)
    if not 0 <= offset <= len(whole):
        raise Invalid(f'"offset" must be from 0 to {len(whole)}, the length of that text.')
    shown = _outline(task, text := fitting(whole[offset:], PAGE))
    if output and not offset:
        pieces = [(piece, piece.parts[0]) for piece in ([output] if "/" in output.key else output.each())]
        binaries = [(piece, part) for piece, part in pieces if isinstance(part, File) and file_text(part) is None]
        if binaries:
            shown["files"] = _first([_file(view, piece, part, attachments) for piece, part in binaries])
    shown["next"] = _read_on(task, output and output.key, offset + len(text), len(whole)) or _next_step(task)
    return _result(_content(shown, attachments), shown)


def list_result(views: Sequence[TaskView]) -> Result:
    rows = [
        {
            "task_id": view.task.id,
            "context_id": view.task.context_id,
            "agent": view.task.agent,
            "state": view.task.state.value,
            "waiting_for": view.task.metadata.get("waiting_for"),
            "request": clip(" ".join(as_text(view.history[0].parts).split()), 120) if view.history else "",
            **view.task.usage.cost_shown(),
            "stop_reason": view.task.status.stop_reason,
            "updated_at": iso(view.task.updated_at),
        }
        for view in views
    ]
    lines = [_facts(row, list(row)) for row in rows]
    return _result([_text("\n".join(lines) or "You have no tasks.")], {"tasks": rows})


def links_result(lacks: Sequence[NotConnected]) -> Result:
    lines = [f"{lack} Its tools are listed after that." for lack in lacks] or ["Every account is connected."]
    shown = {"text": "\n".join(lines), "links": [{"agent": lack.card, "url": lack.url} for lack in lacks]}
    return _result([_text("\n".join(lines))], shown)


def error_result(error: Exception) -> Result:
    """For a call that started or changed no task."""
    shown: Result = {"error": str(error)}
    if isinstance(error, RateLimited):
        shown["retry_after_seconds"] = error.retry_after
    return _result([_text(str(error))], shown, failed=True)


def with_advice(result: Result, advice: str) -> Result:
    """A task's result with one more thing for the model to know, if the task has not ended."""
    shown = result.get("structuredContent")
    if shown is None or State(shown["state"]).finished:
        return result
    return _result([*result["content"], _text(advice)], shown | {"next": f"{shown['next']} {advice}"})


def _text(text: str) -> Result:
    return {"type": "text", "text": text}


def _content(shown: Result, attachments: Attachments) -> list[Result]:
    """An answer is a block of its own, word for word. Otherwise the id matters most, and some read only one block."""
    if shown["state"] == State.COMPLETED and shown["text"]:
        return [_text(shown["text"]), *attachments.blocks, _text(_details(shown))]
    return [_text("\n\n".join(filter(None, (shown["text"], _details(shown))))), *attachments.blocks]


def _result(content: list[Result], shown: Result, failed: bool = False) -> Result:
    return {"resultType": "complete", "content": content, "structuredContent": shown, "isError": failed}


def _text_of(view: TaskView) -> str:
    if view.task.state is State.COMPLETED:
        return view.text or view.note
    # While a conversation works its status is the latest turn, which is shown among the turns.
    return "" if view.task.state.running and view.task.status.is_turn else view.note


def _outline(task: Task, text: str) -> Result:
    return {
        "task_id": task.id,
        "context_id": task.context_id,
        "state": task.state.value,
        "text": text,
        "data": None,
        **task.usage.cost_shown(),
        "stop_reason": None,
        "next": None,
        **{key: value for key, value in task.metadata.items() if key != "usage"},
    }


def _add_progress(shown: Result, view: TaskView, room: int) -> None:
    only_turns = [artifact.id for artifact in view.artifacts] == [TRANSCRIPT] and turns_of(view)
    if not only_turns and (work := view.text):
        shown["work_so_far"] = clip(work, room if view.task.state.finished else min(room, _NOTE))
        room -= size(shown["work_so_far"])
    latest: list[Result] = []
    for message in reversed(turns_of(view)):
        turn = turn_of(message) | {"text": clip(message.text, _ONE_TURN)}
        if size([turn, *latest]) > min(room, _TURNS):
            break
        latest.insert(0, turn)
    if latest:
        shown["turns"] = latest


def _data_parts(output: Output) -> int:
    return sum(isinstance(part, Data) for part in output.parts)


def _file(view: TaskView, piece: Output, file: File, attachments: Attachments) -> Result:
    name, uri = clip(piece.name, 200), file.url if file.content is None and file.url else uri_of(view, piece)
    attached = attachments.add(file, name, uri)
    return {"artifact": piece.key, "name": name, "media_type": media_type(file), "uri": uri, "attached": attached}


def _first(rows: list[Result]) -> list[Result]:
    room = _LIST
    return [row for row in rows if (room := room - size(row)) >= 0]


def _reading(task: Task, key: str | None, offset: int = 0) -> str:
    artifact = "" if key is None else f', artifact="{key}"'
    return f'task_read(task_id="{task.id}"{artifact}{f", offset={offset}" if offset else ""})'


def _read_on(task: Task, key: str | None, end: int, length: int) -> str | None:
    if end == length:
        return None
    return f"The text stops at character {end:,} of {length:,}. For the rest, call {_reading(task, key, end)}."


def _next_step(task: Task) -> str | None:
    wait, reply = f'task_wait(task_id="{task.id}")', f'task_reply(task_id="{task.id}", message=...)'
    if task.state.running:
        return f"The task is still working. Call {wait}; calling its tool again would start another."
    if task.status.waiting and (approval := task.status.waiting.approval):
        who = approval.approvers
        return (
            f"No tool or reply can give this approval. Tell the user that {who} must decide it, in the console or "
            f"with `isthmus approvals approve {approval.id}`. After that, call {wait}."
        )
    if task.status.waiting and task.status.waiting.account:
        return f"Show the user the link, word for word; never ask for a password or key. Then call {wait}."
    if task.state is State.AUTH_REQUIRED:
        return (
            "Show this to the user, who must sign in outside this chat; never ask for a password or key. "
            f"When that is done, say so with {reply}."
        )
    return f"Answer with {reply}." if task.state.paused else None


def _facts(shown: Result, keys: Sequence[str]) -> str:
    said = (key for key in keys if (shown.get(key) if key in _CAVEATS else shown.get(key) is not None))
    return " | ".join(f"{key}: {shown[key]}" for key in said)


def _details(shown: Result) -> str:
    sections = [shown.get("note"), *map(spoken, shown.get("turns", ()))]
    if "work_so_far" in shown:
        sections.append(f"Work so far:\n{shown['work_so_far']}")
    repeated = spells(shown["text"], shown["data"]) or wraps(shown["data"], [shown["text"]])
    keys = ("artifacts", "files") if repeated else ("data", "artifacts", "files")
    sections += [f"{key}: {json_text(shown[key])}" for key in keys if shown.get(key) is not None]
    facts = ("state", "stop_reason", "waiting_for", "approval_id", "task_id", "context_id", "cost_usd", *_CAVEATS)
    sections += [_facts(shown, facts), _facts(shown, ["next"])]
    return "\n\n".join(filter(None, sections))
