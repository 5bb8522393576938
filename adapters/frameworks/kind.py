"""The `python` kind: deciding whether a card's agent runs in the gateway's process or in one of its own."""

from __future__ import annotations

import asyncio
import importlib.metadata
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from isthmus.adapters.frameworks.hosted import Hosted
from isthmus.adapters.frameworks.pool import Pool
from isthmus.adapters.frameworks.worker_process import LoadFailed, WorkerProcess
from isthmus.adapters.process.children import Children
from isthmus.gateway.background import Shared, cancel_and_wait
from isthmus.gateway.errors import Stopped
from isthmus.gateway.home.live import Home
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.jobs.kind import Answer, Kind
from isthmus.gateway.json import Json
from isthmus.gateway.kinds.python.card import PythonCard, defines_function
from isthmus.gateway.kinds.python.kind import FunctionKind
from isthmus.gateway.models.local_endpoint import LocalEndpoint
from isthmus.gateway.tasks.task import Task

_MODULES = {
    "google-adk": b"google.adk",
    "langgraph": b"lang(graph|chain)",
    "pydantic-ai-slim": b"pydantic_ai",
    "openai-agents": b"agents",
    "strands-agents": b"strands",
}
"""What an agent imports, by its framework's distribution."""


class PythonKind(Kind[PythonCard]):
    """An async function runs here unless its card names an interpreter. A framework's agent never does."""

    def __init__(self, home: Home, children: Children, endpoint: LocalEndpoint) -> None:
        self._functions = FunctionKind(home.path, endpoint)
        self._pool = Pool(lambda card: WorkerProcess(card, home, children, endpoint))
        self._hosted = Hosted(self._pool)
        self._known: dict[str, tuple[object, bool]] = {}
        """By card: its version when it was looked at, and whether it is hosted."""
        self._looking: Shared[bool] = Shared()

    async def perform(self, job: Job, card: PythonCard) -> Answer:
        return await (self._hosted if await self._is_hosted(card) else self._functions).perform(job, card)

    async def probe(self, card: PythonCard) -> None:
        if not await self._is_hosted(card):
            return await self._functions.probe(card)
        try:
            return self._pool.give_back(await self._pool.take(card))
        except LoadFailed as error:
            raise Stopped("error", str(error)) from None

    async def abandon(self, card: PythonCard, task: Task, steps: Mapping[str, Json]) -> None:
        self._hosted.slots.drop(task.id)

    async def close(self) -> None:
        await cancel_and_wait(*self._looking.running.values())
        self._hosted.slots.close()
        self._pool.close()

    async def _is_hosted(self, card: PythonCard) -> bool:
        if card.interpreter or not (card.process_keys or _installed_frameworks()):
            return bool(card.interpreter)
        version = _version(card)
        known, hosted = self._known.get(card.name, (None, False))
        if known != version:
            hosted = await self._looking.run(version, lambda: self._look(card))
            self._known[card.name] = version, hosted
        return hosted

    async def _look(self, card: PythonCard) -> bool:
        """Importing an agent here would hand it the providers' keys, so a worker is asked what it is."""
        source = card.script or await asyncio.to_thread(self._functions.source_of, card)
        if source and defines_function(source, card.entry):
            return False
        try:
            worker = await self._pool.take(card)
        except LoadFailed:
            # A function may need the gateway's environment even to be imported.
            return _names_a_framework(source)
        if worker.framework == "function":
            worker.discard()
            return False
        self._pool.give_back(worker)
        return True


def _version(card: PythonCard) -> object:
    with suppress(OSError):
        return card.digest, card.script and card.script.stat().st_mtime_ns
    return card.digest, None


@cache
def _installed_frameworks() -> list[bytes]:
    return [module for name, module in _MODULES.items() if any(importlib.metadata.distributions(name=name))]


def _names_a_framework(source: Path | None) -> bool:
    with suppress(OSError):
        text = source.read_bytes() if source else b""
        return any(re.search(rb"(?m)^\s*(from|import) +%b\b" % module, text) for module in _installed_frameworks())
    return False
