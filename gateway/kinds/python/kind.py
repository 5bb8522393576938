"""A `python` card whose agent is an async function, in the gateway's own process."""

from __future__ import annotations

import asyncio
import importlib
import inspect
import logging
import sys
from collections import defaultdict
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from isthmus.gateway.errors import Stopped
from isthmus.gateway.hashing import short_hash
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.kind import Answer, Kind
from isthmus.gateway.kinds.python.card import PythonCard
from isthmus.gateway.kinds.python.model_access import ModelAccess
from isthmus.gateway.kinds.python.run import Run, parts_of
from isthmus.gateway.kinds.python.step_keys import StepKeys
from isthmus.gateway.kinds.python.threads import CardThreads, Router, using_threads
from isthmus.gateway.models.local_endpoint import LocalEndpoint
from isthmus.gateway.offload import offload
from isthmus.gateway.tasks.parts import data_of

log = logging.getLogger(__name__)

Agent = Callable[[Run], Awaitable[Any]]


class FunctionKind(Kind[PythonCard]):
    """Performs a task by calling the card's function in the gateway's own process."""

    def __init__(self, home: Path, endpoint: LocalEndpoint) -> None:
        self._home = home
        self._endpoint = endpoint
        self._modules: dict[object, tuple[object, ModuleType]] = {}
        self._loading: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._threads: dict[str, CardThreads] = {}

    async def perform(self, job: Job, card: PythonCard) -> Answer:
        agent = await self._agent(card)
        job.info.ran = True
        access = ModelAccess(job, self._endpoint)
        run = await offload(data_of(job.info.message.parts), Run, job, card.options, access.models, StepKeys())
        try:
            with using_threads(partial(_submit, self._threads_of(card), job)):
                answer = await agent(run)
            return Answer(await offload(answer, parts_of, answer))
        except SystemExit as error:
            raise RuntimeError("The agent called sys.exit().") from error
        finally:
            access.revoke()

    async def probe(self, card: PythonCard) -> None:
        try:
            await self._agent(card)
        except Stopped as stop:
            cause = stop.__cause__
            text = f"{type(cause).__name__}: {cause}" if cause else str(stop)
            if isinstance(cause, ModuleNotFoundError):
                text += '. If the agent has an environment of its own, name its Python in "interpreter".'
            raise Stopped("error", text) from None

    def source_of(self, card: PythonCard) -> Path | None:
        """The file of the module that the card names, found without importing it or its package."""
        paths: list[str] | None = [*sys.path, str(card.directory), str(self._home)]
        spec = None
        for name in card.entry.rpartition(":")[0].split("."):
            if not paths or (spec := PathFinder.find_spec(name, paths)) is None:
                return None
            paths = list(spec.submodule_search_locations or ())
        return Path(spec.origin) if spec and spec.origin else None

    def _threads_of(self, card: PythonCard) -> CardThreads:
        if not self._threads:
            asyncio.get_running_loop().set_default_executor(Router())
        if card.name not in self._threads:
            self._threads[card.name] = CardThreads(card.name)
        return self._threads[card.name]

    async def _agent(self, card: PythonCard) -> Agent:
        where, _, name = card.entry.rpartition(":")
        try:
            module = await self._module(card, where)
        except (Exception, SystemExit) as error:
            log.exception("%s: could not load %s", card.file, where)
            raise Stopped(
                "error", f'{card.file}: "{where}" could not be loaded. The gateway\'s log has the cause.'
            ) from error
        agent: Agent | None = getattr(module, name, None)
        if agent is None or not (
            inspect.iscoroutinefunction(agent) or inspect.iscoroutinefunction(type(agent).__call__)
        ):
            raise Stopped("error", f'{card.file}: "{where}" has no `async def {name}(run)`.')
        return agent

    async def _module(self, card: PythonCard, where: str) -> ModuleType:
        """A file is loaded again when it changes; a package is imported once."""
        script = card.script
        key, version = (script, script.stat().st_mtime_ns) if script else (where, None)
        if key not in self._modules or self._modules[key][0] != version:
            async with self._loading[key]:
                if key not in self._modules or self._modules[key][0] != version:
                    folders = [script.parent] if script else [card.directory, self._home]
                    sys.path.extend(str(folder) for folder in folders if str(folder) not in sys.path)
                    # In a thread of its own, since an import can take seconds.
                    load = partial(_load, script) if script else partial(_import, where)
                    loading = asyncio.wrap_future(CardThreads(card.name).submit("", load))
                    self._modules[key] = (version, await loading)
        return self._modules[key][1]


def _submit(threads: CardThreads, job: Job, work: Callable[[], Any]) -> Future[Any]:
    future = threads.submit(job.info.task.caller.name, work)
    job.steps.track(future)
    return future


def _import(name: str) -> ModuleType:
    importlib.invalidate_caches()
    return importlib.import_module(name)


def _load(script: Path) -> ModuleType:
    """Compiled from source each time: cached bytecode can miss an edit made within the same second."""
    module = ModuleType(f"isthmus_agent_{short_hash(bytes(script), 12)}")
    module.__file__ = str(script)
    sys.modules[module.__name__] = module
    exec(compile(script.read_bytes(), script, "exec", dont_inherit=True), module.__dict__)
    return module
