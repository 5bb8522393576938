"""An async function in a worker: what it asks of its `Run` is done here, by a real one."""

from __future__ import annotations

import asyncio
import contextvars
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from isthmus.adapters.frameworks.turns import failure
from isthmus.adapters.frameworks.worker_process import Crashed, Message, WorkerProcess, too_much
from isthmus.gateway.background import BackgroundTasks
from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.kind import Answer
from isthmus.gateway.json import Json
from isthmus.gateway.kinds.python.run import CallFailed, Models, Run, parts_of
from isthmus.gateway.tasks.parts import File, Part

log = logging.getLogger(__name__)

UNWIND = 0.5
"""Seconds that the function gets to let its cancellation pass."""

_key: contextvars.ContextVar[str] = contextvars.ContextVar("key")


class _WorkersKeys:
    """Only the worker knows a request's place in the function, so it sends the key with each."""

    def next(self, name: str, content: object) -> str:
        return _key.get()

    @contextmanager
    def inside(self, key: str) -> Iterator[None]:
        yield


class _StepRaised(Exception):
    """The step's own exception is raised in the worker."""


class FunctionCalls:
    """Serves one attempt at the function."""

    def __init__(self, job: Job, worker: WorkerProcess) -> None:
        self._job = job
        self._worker = worker
        self._run = Run(job, {}, lambda: Models(worker.url, worker.key.secret), _WorkersKeys())
        self._requests = BackgroundTasks()
        self._steps: dict[str, tuple[contextvars.Context, asyncio.Future[Message]]] = {}
        """Each step that is running in the worker: the context of requests from inside it, and its result to come."""
        self._open: dict[int, asyncio.Task[None]] = {}
        self._refusals: list[Stopped] = []

    @property
    def in_step(self) -> bool:
        return bool(self._steps)

    async def answer(self) -> Answer:
        """Raises `Crashed` or `Stopped`."""
        run, worker = self._run, self._worker
        who = {name: getattr(run, name) for name in ("task_id", "context_id", "caller", "message_id")}
        models = {"base_url": worker.url, "api_key": worker.key.secret}
        worker.send({"type": "call", **who, "parts": run.parts, "options": worker.card.options, "models": models})
        try:
            message = await self._serve()
        finally:
            await self._requests.cancel()
        if message["type"] == "done":
            return Answer(_parts(message["parts"]))
        if message.get("refusal") is None:
            raise failure(self._job, self._worker, message)
        raise self._refusals[message["refusal"]]

    async def unwind(self) -> bool:
        """Cancels the function. True if it has ended, so that the worker is fit for another task."""
        self._worker.send({"type": "cancel"})
        with suppress(Crashed, Stopped, TimeoutError):
            async with asyncio.timeout(UNWIND):
                while (await self._worker.receive())["type"] not in ("done", "failed"):
                    pass
                return True
        return False

    async def _serve(self) -> Message:
        most = left = self._job.info.catalog.settings.limits.remote_bytes
        while (message := await self._worker.receive())["type"] not in ("done", "failed"):
            if (left := left - message["size"]) < 0:
                raise too_much(self._worker.card, most)
            if message["type"] == "step_result":
                with suppress(KeyError, asyncio.InvalidStateError):
                    self._steps.pop(message["key"])[1].set_result(message)
            elif message["type"] == "withdraw":
                if task := self._open.get(message["id"]):
                    task.cancel()
            else:
                outer = self._steps.get(message["within"])
                context = outer[0].copy() if outer else contextvars.copy_context()
                task = self._open[message["id"]] = asyncio.create_task(self._reply(message), context=context)
                self._requests.adopt(task)
        return message

    async def _reply(self, request: Message) -> None:
        _key.set(request["key"])
        number = request["id"]
        try:
            reply = {"value": await self._do(request)}
        except _StepRaised:
            reply = {}
        except Stopped as stop:
            reply = self._refused(stop)
        except Exception as error:
            log.exception("A request of a worker failed", extra={"task_id": self._job.info.task.id})
            reply = self._refused(Stopped("error", f"run.{request['type']} was given what it cannot take: {error}"))
        finally:
            del self._open[number]
        self._worker.send({"type": "reply", "id": request["id"], **reply})

    def _refused(self, stop: Stopped) -> Message:
        self._refusals.append(stop)
        call = {"stop_reason": stop.stop_reason, "result": stop.result} if isinstance(stop, CallFailed) else None
        return {"refusal": len(self._refusals) - 1, "message": str(stop), "call": call}

    async def _do(self, request: Message) -> Any:
        run = self._run
        match request["type"]:
            case "history":
                return await run.history()
            case "read":
                return await run.read(msgspec.convert(request["file"], File))
            case "progress":
                return await run.progress(request["text"])
            case "emit":
                return await run.emit(_parts(request["parts"]), **request["how"])
            case "ask":
                return await run.ask(_parts(request["parts"]))
            case "call":
                return await run.call(request["agent"], _parts(request["parts"]), context_id=request["context_id"])
            case "charge":
                return await run.charge(request["usd"], request["label"])
        return await run.step("", self._step, request)

    async def _step(self, request: Message) -> Json:
        """The step is not stored yet, so the worker is told to do it. It asks again to learn when that is stored."""
        result: asyncio.Future[Message] = asyncio.get_running_loop().create_future()
        self._steps[request["key"]] = contextvars.copy_context(), result
        self._worker.send({"type": "reply", "id": request["id"], "work": True})
        done = await result
        request["id"] = done["id"]
        if "value" not in done:
            raise _StepRaised
        return done["value"]


def _parts(sent: Json) -> tuple[Part, ...]:
    return parts_of(msgspec.convert(sent, list[Part]))
