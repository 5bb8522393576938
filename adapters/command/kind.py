"""The `command` kind."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from isthmus.adapters.command.card import CommandCard
from isthmus.adapters.command.folder import read_files, write_files
from isthmus.adapters.command.running import Running
from isthmus.adapters.process.children import Children, find_program
from isthmus.adapters.process.environment import environment
from isthmus.adapters.process.labels import for_program
from isthmus.adapters.process.slots import Slots, interrupted
from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.kind import Answer, Kind
from isthmus.gateway.json import Json
from isthmus.gateway.models.local_endpoint import LocalEndpoint
from isthmus.gateway.tasks.parts import Artifact, Data, File, Part, Text, files_of, json_text
from isthmus.gateway.tasks.task import Task

_BEGAN = "began"
_EXITED = "exited"
_WORK = "work"


class _Exit(Struct, frozen=True):
    """How the program ended. It is stored together with the files that it left."""

    text: str
    failure: str | None


class CommandKind(Kind[CommandCard]):
    """Performs a task by running a program in a folder of its own."""

    def __init__(self, children: Children, endpoint: LocalEndpoint) -> None:
        self._children = children
        self._endpoint = endpoint
        self._slots = Slots(self._discard)

    async def perform(self, job: Job, card: CommandCard) -> Answer:
        if not job.steps.has(_EXITED):
            job.endpoint.open()
            async with self._slots.taken(job, card), job.steps.working():
                await self._run(job, card)
        ended: _Exit = job.steps.recall(_EXITED, _Exit)
        parts: tuple[Part, ...] = (Text(ended.text),) if ended.text else ()
        if ended.failure:
            await job.output.write_answer(parts)
            raise Stopped("error", f'"{card.name}" {ended.failure}', ran=True)
        return Answer((*parts, _structured(ended.text)) if card.output_schema else parts)

    async def probe(self, card: CommandCard) -> None:
        find_program(card, card.command[0])

    async def abandon(self, card: CommandCard, task: Task, steps: Mapping[str, Json]) -> None:
        self._slots.drop(task.id)

    async def close(self) -> None:
        self._slots.close()

    async def _run(self, job: Job, card: CommandCard) -> None:
        running = self._slots.take_back(job.info.task.id) or await self._start(job, card)
        job.info.ran = True
        job.steps.track(running.child.exited)
        try:
            await running.follow(job)
            await self._finish(job, running)
        except asyncio.CancelledError:
            self._slots.keep(job, card, running)
            raise
        except BaseException:
            self._discard(running)
            raise
        self._discard(running)

    async def _start(self, job: Job, card: CommandCard) -> Running:
        if job.steps.recall(_BEGAN) and not card.safe_to_repeat:
            raise interrupted(card)
        settings, program = job.info.catalog.settings, find_program(card, card.command[0])
        files = [await job.fetch(file) for file in files_of(job.info.message.parts)]
        message = await _input(job)
        await job.steps.begin(_BEGAN)
        with ExitStack() as undo:
            folder, key = self._children.make_folder(), self._endpoint.issue()
            undo.callback(self._children.remove_folder, folder, None)
            undo.callback(self._endpoint.revoke, key)
            key.task_id = job.info.task.id
            for name in (_WORK, "home"):
                (folder / name).mkdir()
            given = await asyncio.to_thread(write_files, folder / _WORK, files) if files else {}
            env = {"HOME": str(folder / "home"), **environment(card, settings, self._endpoint.url, key)}
            arguments = _arguments(card)
            child = await self._children.start(card, [program, *arguments], env, folder / _WORK)
            undo.pop_all()
        running = Running(child, key, folder, given, settings.limits.remote_bytes)
        running.begin(message)
        return running

    async def _finish(self, job: Job, running: Running) -> None:
        how, limits = await running.child.ended(), job.info.catalog.settings.limits
        try:
            files = await asyncio.to_thread(read_files, running.folder / _WORK, running.given, limits)
        except OSError as error:
            raise Stopped("error", f"A file that it left cannot be read: {error.strerror}.") from None
        for number, file in enumerate(files, 1):
            await job.output.write(Artifact(f"file-{number}", (file,), file.name))
        failure = running.key.lack or f"{how}{running.last_words and ': '}{running.last_words or '.'}"
        job.steps.record(_EXITED, _Exit(running.text, failure if running.child.exited.result() else None))

    def _discard(self, running: Running) -> None:
        self._endpoint.revoke(running.key)
        self._children.discard(running.child, politely=True)
        self._children.remove_folder(running.folder, running.child)


def _arguments(card: CommandCard) -> list[str]:
    """The program runs in the task's folder, so its script and any `./name` are found from the card's."""
    words = list(card.command[1:])
    for at, word in enumerate(words):
        is_path = word.startswith(("./", "../")) or (at == 0 and ("." in word or "/" in word))
        if is_path and os.path.isfile(card.directory / word):
            words[at] = os.path.abspath(card.directory / word)
    return words


async def _input(job: Job) -> bytes:
    """A program remembers nothing, so as a member of a conversation it is given all that it has heard and said."""
    earlier = [
        replace(part, sender=part.sender or job.info.card.name) if message.role == "agent" else part
        for message in job.options.history or ()
        for part in message.parts
    ]
    parts = for_program((*earlier, *job.info.message.parts), job.options)
    return "\n".join(_texts(parts)).encode(errors="replace")


def _texts(parts: Iterable[Part]) -> list[str]:
    return [
        part.text if isinstance(part, Text) else json_text(part.data) for part in parts if not isinstance(part, File)
    ]


def _structured(text: str) -> Data:
    try:
        return Data(msgspec.json.decode(text))
    except (msgspec.DecodeError, RecursionError):
        raise Stopped("error", "What it wrote to stdout is not the JSON that its output_schema asks for.") from None
