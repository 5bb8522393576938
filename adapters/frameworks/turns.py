"""A task of a framework's agent: one turn up to each question, and one more after each answer."""

from __future__ import annotations

import asyncio
import base64
import logging
import re
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from isthmus.adapters.frameworks.worker_process import Message as WorkerMessage
from isthmus.adapters.frameworks.worker_process import WorkerProcess, too_much
from isthmus.adapters.process.labels import for_program
from isthmus.gateway.config.values import folded
from isthmus.gateway.errors import Stopped, unexpected
from isthmus.gateway.hashing import short_hash
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.labels import labelled
from isthmus.gateway.tasks.parts import Artifact, Data, File, Message, Part, Text, data_of, json_text, said
from isthmus.gateway.tasks.states import State

log = logging.getLogger(__name__)


class Outcome(Struct, frozen=True):
    """How one turn ended. `state` is the agent's, as its framework serialises it."""

    type: str
    """`question` or `done`."""
    text: str
    data: Json
    state: str

    @property
    def parts(self) -> tuple[Part, ...]:
        return (*([Text(self.text)] if self.text else ()), *([] if self.data is None else [Data(self.data)]))


class TurnKeys(Struct, frozen=True):
    """The steps of the task's `number`th turn, from 0."""

    number: int

    @property
    def began(self) -> str:
        return f"began:{self.number}"

    @property
    def checkpoint(self) -> str:
        return f"checkpoint:{self.number}"

    @property
    def approved(self) -> str:
        """How many model calls the task had made when this turn began on a `yes`."""
        return f"approved:{self.number}"

    @property
    def outcome(self) -> str:
        return f"turn:{self.number}"

    @property
    def answer(self) -> str:
        """The reply to the question that this turn ended with."""
        return f"answer:{self.number}"


async def first_turn(job: Job) -> WorkerMessage:
    parts = [await job.fetch(part) if isinstance(part, File) else part for part in job.info.message.parts]
    state = await _earlier_state(job) if job.options.history is None else None
    return {"parts": list(map(_for_worker, for_program(parts, job.options))), "state": state}


def next_turn(question: Outcome, answer: Message) -> WorkerMessage:
    approved = re.fullmatch(r"yes[.!]?", folded(answer.text)) is not None
    return {
        "state": question.state,
        "answer": {"text": answer.text, "data": data_of(answer.parts), "approved": approved},
    }


def checkpoint_of(job: Job, keys: TurnKeys) -> str | None:
    """The state from which an interrupted turn can go on, repeating the node that was running.

    Until the agent calls its model again, that node may be the very action that was approved.
    """
    if job.steps.recall(keys.approved) == job.info.task.usage.turns:
        return None
    state: str | None = job.steps.recall(keys.checkpoint)
    return state


async def turn_message(job: Job, fields: WorkerMessage) -> WorkerMessage:
    task = job.info.task
    history = [{"role": each.role, "text": _words(each)} for each in await job.history.messages()]
    # Callers choose their contexts' ids, and a framework may keep things under one, so no two callers get the same.
    context = short_hash(f"{task.caller.name}\n{task.context_id}", 32)
    who = {"task_id": task.id, "context_id": context, "caller": task.caller.name}
    return {"type": "turn", **who, "history": history, **fields}


async def follow(job: Job, worker: WorkerProcess, keys: TurnKeys) -> None:
    """Shows and stores what the worker sends, up to the turn's outcome. Raises `Crashed` or `Stopped`."""
    most = left = job.info.catalog.settings.limits.remote_bytes
    while True:
        message = await worker.receive()
        if message["type"] != "checkpoint" and (left := left - message["size"]) < 0:
            raise too_much(worker.card, most)
        match message["type"]:
            case "text":
                if message["new"]:
                    job.output.retype()
                job.output.type(message["text"])
            case "progress":
                await job.dialog.report(said(message["text"]))
            case "file":
                file = File(message["name"], base64.b64decode(message["content"]), message["media_type"])
                await job.output.write(Artifact(f"file:{short_hash(message['name'], 12)}", (file,), file.name))
            case "checkpoint":
                await _checkpoint(job, worker, keys, message)
            case "question" | "done":
                return job.steps.record(keys.outcome, msgspec.convert(message, Outcome))
            case _:
                raise failure(job, worker, message)
        await job.output.drain()


def failure(job: Job, worker: WorkerProcess, message: WorkerMessage) -> Stopped:
    """An exception's text may hold anything, so the caller gets only what was written for them."""
    task = job.info.task
    if message.get("shown"):
        return Stopped("error", message["message"])
    lack = worker.key.lack
    level = logging.INFO if lack else logging.ERROR
    log.log(level, 'The agent "%s" failed\n%s', task.agent, message.get("trace"), extra={"task_id": task.id})
    return Stopped("error", f'"{task.agent}" {lack}', ran=True) if lack else unexpected(task.agent, task.id)


async def _checkpoint(job: Job, worker: WorkerProcess, keys: TurnKeys, message: WorkerMessage) -> None:
    job.steps.record(keys.checkpoint, message["state"])
    stored = {"type": "stored", "id": message["id"]}
    try:
        await job.steps.flush()
    except asyncio.CancelledError:
        if job.info.pausing:  # The pause stores it, and the worker is kept to go on.
            worker.send(stored)
        raise
    worker.send(stored)


async def _earlier_state(job: Job) -> str | None:
    """What the agent kept of this caller's last completed task in the context."""
    completed = (view.task for view in reversed(await job.history.earlier()) if view.task.state is State.COMPLETED)
    if (task := next(completed, None)) is None:
        return None
    steps, number = await job.history.steps_of(task.id), 0
    while TurnKeys(number + 1).outcome in steps:
        number += 1
    last = steps.get(TurnKeys(number).outcome)
    return last and msgspec.convert(last, Outcome).state


def _words(message: Message) -> str:
    parts: Sequence[Part] = labelled(message.parts) if message.role == "user" else message.parts
    return "\n".join(part.text if isinstance(part, Text) else _described(part) for part in parts)


def _described(part: Data | File) -> str:
    return json_text(part.data) if isinstance(part, Data) else f"(The file {part.name or 'without a name'})"


def _for_worker(part: Part) -> Json:
    if isinstance(part, File):
        return {"name": part.name, "media_type": part.media_type, "content": part.content or b""}
    return {"text": part.text} if isinstance(part, Text) else {"data": part.data}
