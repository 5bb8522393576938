"""What a `python` agent is handed. These names are public, and so a promise."""

from __future__ import annotations

import asyncio
import copy
import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import msgspec
from msgspec.structs import replace

from isthmus.gateway.agents.offers import named_file
from isthmus.gateway.errors import Stopped
from isthmus.gateway.hashing import short_hash
from isthmus.gateway.jobs.job import CallOptions, Job
from isthmus.gateway.jobs.reservation import Quote
from isthmus.gateway.json import Json, copied, encode
from isthmus.gateway.json_pieces import decode
from isthmus.gateway.kinds.python.step_keys import Keys
from isthmus.gateway.kinds.python.threads import current_threads, in_gateway, using_threads
from isthmus.gateway.money import DOLLAR
from isthmus.gateway.offload import is_large, offload
from isthmus.gateway.tasks.events import Usage
from isthmus.gateway.tasks.parts import Artifact, Data, File, Message, Part, Text, data_of, files_of, text_of
from isthmus.gateway.tasks.states import State
from isthmus.gateway.tasks.task import TaskView

Content = str | dict[str, Any] | Part | Sequence[str | dict[str, Any] | Part]


@dataclass(frozen=True)
class Reply:
    """Something that was said: the caller's answer to a question, or a message from earlier in the context."""

    role: str
    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        return text_of(self.parts)

    @property
    def data(self) -> Json:
        return data_of(self.parts)

    @property
    def files(self) -> tuple[File, ...]:
        return files_of(self.parts)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Result:
    """What another agent answered."""

    text: str
    data: Json
    files: tuple[File, ...]
    task_id: str
    context_id: str
    stop_reason: str
    cost_usd: float
    presumed_usd: float = 0.0
    unmetered: bool = False

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Models:
    """What an SDK's client needs to make model calls that are charged to the run."""

    base_url: str
    """For the `anthropic` and the `openai` SDK alike."""
    api_key: str = field(repr=False)


class Failed(Stopped):
    """Fails the task, with a message that the caller is shown. Any other exception's text stays in the log."""

    def __init__(self, message: str) -> None:
        super().__init__("error", message)


class CallFailed(Stopped):
    """The agent that was called did not complete. Uncaught, it fails this task for the same reason."""

    def __init__(self, child: TaskView) -> None:
        reason = child.task.status.stop_reason
        message = f'"{child.task.agent}" {"failed" if child.task.state is State.FAILED else f"was {child.task.state}"}'
        super().__init__(child.failure, f"{message}: {child.note}")
        self.stop_reason = reason
        self.result = _result(child)
        """Its work so far."""


class Run:
    """One task. After a pause or a crash the function starts again from the top, and each finished `ask`, `call` and
    `step` returns its stored result.
    """

    def __init__(self, job: Job, options: dict[str, Any], models: Callable[[], Models], keys: Keys) -> None:
        message = job.info.message
        self.text: str = message.text
        self.data: Json = copied(data_of(message.parts))
        self.files: tuple[File, ...] = files_of(message.parts)
        self.parts: tuple[Part, ...] = message.parts
        self.message_id: str = message.id
        self.options: dict[str, Any] = copy.deepcopy(options)
        self.caller: str = job.info.task.caller.name
        self.task_id: str = job.info.task.id
        self.context_id: str = job.info.task.context_id
        self._job = job
        self._models = models
        self._keys = keys

    @property
    def models(self) -> Models:
        """The model endpoint, and a key that is good while this task works."""
        with using_threads(None):
            return self._models()

    @in_gateway
    async def charge(self, usd: float | Decimal, label: str = "") -> None:
        """Charges the run for something that is about to be bought. If a limit does not allow it, the task stops."""
        if isinstance(usd, bool) or not isinstance(usd, int | float | Decimal) or not 0 <= float(usd) <= 10**9:
            raise Failed(f"run.charge takes a number of dollars, zero or more, not {usd!r:.50}.")
        job, amount = self._job, math.ceil(Decimal(str(usd)) * DOLLAR)
        key, label = self._keys.next("charge", (usd, label)), job.guard.scrub(str(label))[:100]
        if job.steps.recall(key) is None:
            async with job.meter.paying(
                Quote(what=f'paying for "{label}"' if label else "a payment", fixed=amount)
            ) as paid:
                paid.settle(Usage(amount), label=label or None)
                job.steps.record(key)
            await job.steps.flush()

    @in_gateway
    async def history(self) -> list[Reply]:
        """What the caller (`user`) and this agent (`agent`) said earlier in the context."""
        return [Reply(message.role, message.parts) for message in await self._job.history.messages()]

    @in_gateway
    async def read(self, file: File) -> File:
        """The file with its content, which is downloaded if the caller sent only a URL."""
        return await self._job.fetch(file)

    @in_gateway
    async def progress(self, text: str) -> None:
        self._job.dialog.progress(Message("agent", parts_of(str(text))))
        await self._job.output.drain()

    @in_gateway
    async def emit(self, content: Content, *, name: str | None = None, append: bool = False, last: bool = True) -> None:
        """Adds an artifact. To stream one, give its chunks one `name`, and set `append` and `last` on each."""
        parts, name = await offload(content, parts_of, content), _plain(name, str | None, "An artifact's name")
        key = self._keys.next(f"emit:{name or ''}", parts)
        artifact_id = name or ("output" if append or not last else f"output-{short_hash(key, 8)}")
        await self._job.output.write(Artifact(artifact_id, parts, name), append=append, last=last, key=key)
        await self._job.output.drain()

    @in_gateway
    async def ask(self, question: Content) -> Reply:
        """Pauses the task until its caller answers, for days if need be."""
        parts = await offload(question, parts_of, question)
        answer = await self._job.dialog.ask(self._keys.next("ask", parts), Message("agent", parts))
        return Reply(answer.role, answer.parts)

    @in_gateway
    async def call(
        self,
        agent: str,
        message: Content | None = None,
        *,
        data: Json = None,
        files: Sequence[File] = (),
        context_id: str | None = None,
    ) -> Result:
        """Runs one of the card's `tools` as a child task, under the same policy and cap. Raises `CallFailed`."""
        more: list[Part] = [*([] if data is None else [Data(data)]), *files]
        parts = await offload((message, more), lambda: parts_of([*parts_of(message), *more])) or (Data({}),)
        agent, context_id = _plain((agent, context_id), tuple[str, str | None], "An agent's name or a context's id")
        child = await self._job.call(
            self._keys.next(f"call:{agent}", parts), agent, parts, CallOptions(context_id=context_id)
        )
        if child.task.state is not State.COMPLETED:
            raise CallFailed(child)
        return await offload(child.data, _result, child)

    async def step(self, name: str, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """Calls `function` once and stores its result, as JSON. A plain function is run in a thread."""
        key = self._keys.next(f"step:{name}", (arguments, keywords))
        threads = current_threads()

        async def work() -> Json:
            with self._keys.inside(key), using_threads(threads):
                if inspect.iscoroutinefunction(function):
                    value = await function(*arguments, **keywords)
                elif inspect.isawaitable(value := await asyncio.to_thread(function, *arguments, **keywords)):
                    value = await value
            return _plain(value, Any, f'The result of the step "{name}"')

        with using_threads(None):
            stored = await self._job.steps.once(key, Any, work)
        return await offload(stored, copied, stored)


def parts_of(content: Content | None) -> tuple[Part, ...]:
    if content is None:
        return ()
    if isinstance(content, list | tuple) and (not content or any(isinstance(each, Part) for each in content)):
        parts = [_part(each) for each in content]
    else:
        parts = [_part(content)]
    plain: tuple[Part, ...] = _plain(parts, tuple[Part, ...], "What the agent produced")
    return plain


def _part(value: object) -> Part:
    if inspect.iscoroutine(value):
        value.close()
        raise Failed(f"The agent left out the `await` before `{value.__name__}(...)`.")
    if isinstance(value, File):
        # Left as it is, a string would be read back as base64.
        content = value.content.encode(errors="replace") if isinstance(value.content, str) else value.content
        if value.media_type is None and isinstance(value.name, str) and isinstance(content, bytes):
            return replace(value, content=content, media_type=named_file(value.name, content).media_type)
        return replace(value, content=content)
    return value if isinstance(value, Part) else Text(value) if isinstance(value, str) else Data(value)


def _plain(value: object, shape: Any, what: str) -> Any:
    """A copy through JSON, so that the first run sees exactly what a later one will read back."""
    try:
        encoder = msgspec.json.Encoder(enc_hook=_built_in)
        if is_large(value):
            return msgspec.convert(decode(encode(value, encoder)), shape)
        return msgspec.json.decode(encoder.encode(value), type=shape)
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise Failed(f"{what} cannot be stored as JSON: {error}") from error


def _built_in(value: object) -> object:
    """Libraries hand out subclasses of the plain types, which the encoder refuses."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, bytes):
        return bytes(value)
    raise TypeError(f"Encoding objects of type {type(value).__name__} is unsupported")


def _result(child: TaskView) -> Result:
    task = child.task
    reason = task.status.stop_reason or "error"
    return Result(
        child.text, copied(child.data), child.files, task.id, task.context_id, reason, **task.usage.cost_shown()
    )
