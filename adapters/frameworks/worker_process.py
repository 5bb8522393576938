"""The gateway's end of one worker: its pipes, its key, and the files that it was loaded from."""

from __future__ import annotations

import asyncio
import glob
import logging
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from isthmus.adapters.process.children import Child, Children, find_program
from isthmus.adapters.process.environment import environment
from isthmus.gateway.agents.secrets import held_secrets
from isthmus.gateway.errors import Stopped
from isthmus.gateway.guard.redaction import Redactor
from isthmus.gateway.home.live import Home
from isthmus.gateway.json import Json
from isthmus.gateway.kinds.python.card import PythonCard
from isthmus.gateway.models.local_endpoint import LocalEndpoint

log = logging.getLogger(__name__)

MAIN = Path(__file__).with_name("worker") / "main.py"
ENVIRONMENTS = (".venv", "venv", "env")
"""The usual names of a project's environment."""
LOAD_SECONDS = 180
PING_SECONDS = 5
LOGGED_A_SECOND = 100
"""Lines of an agent's own output. Any more are dropped."""

Message = dict[str, Json]


class Crashed(Exception):
    """The worker has gone. The text says how, as the rest of a sentence."""


class LoadFailed(Exception):
    """The agent could not be loaded. The text names the cause, for the operator."""


class WorkerProcess:
    """One process that has loaded one card's agent, and serves one task at a time."""

    def __init__(self, card: PythonCard, home: Home, children: Children, endpoint: LocalEndpoint) -> None:
        self.card = card
        self.key = endpoint.issue()
        self.url = endpoint.url
        self.framework = ""
        self.description: str | None = None
        self._home = home
        self._children = children
        self._endpoint = endpoint
        self._child: Child | None = None
        self._buffer = bytearray()
        self._stamps: dict[str, int | None] = {}
        self._last_words = ""

    async def start(self) -> None:
        """Raises `LoadFailed`, and has then left nothing behind."""
        try:
            async with asyncio.timeout(LOAD_SECONDS):
                await self._load()
        except BaseException as error:
            self.discard()
            if isinstance(error, TimeoutError):
                raise LoadFailed(f"Importing it took more than {LOAD_SECONDS} s.") from None
            if isinstance(error, Crashed):
                raise LoadFailed(f"Its interpreter {error}. {self._last_words}".strip()) from None
            if isinstance(error, Stopped):
                raise LoadFailed(str(error)) from None
            raise

    async def fit(self) -> bool:
        """Whether it still answers, and none of its files has changed."""
        if changed := [name for name, stamp in self._stamps.items() if _stamp(name) != stamp]:
            _forget_bytecode(changed)
            return False
        with suppress(Crashed, TimeoutError, Stopped):
            async with asyncio.timeout(PING_SECONDS):
                self.send({"type": "ping"})
                return bool((await self.receive())["type"] == "pong")
        return False

    def send(self, message: Message) -> None:
        """A worker that has gone shows when it is next read from."""
        assert self._child is not None
        if not self._child.stdin.is_closing():
            self._child.stdin.write(msgspec.json.encode(message) + b"\n")

    async def receive(self) -> Message:
        """Raises `Crashed`, or `Stopped` for a message that is too large. It can be canceled and called again."""
        assert self._child is not None
        most, searched = self._home.catalog.settings.limits.remote_bytes, 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            if (searched := len(self._buffer)) > most:
                raise too_much(self.card, most)
            if not (chunk := await self._child.stdout.read(2**18)):
                self._child.kill()
                raise Crashed(await self._child.ended())
            self._buffer += chunk
        line = self._buffer[:end]
        del self._buffer[: end + 1]
        try:
            return {**msgspec.json.decode(line, type=dict), "size": len(line)}
        except (msgspec.DecodeError, ValueError, RecursionError):
            raise Crashed("sent something that is not the worker's JSON") from None

    def discard(self) -> None:
        self._endpoint.revoke(self.key)
        if self._child:
            self._children.discard(self._child)

    async def _load(self) -> None:
        card, began = self.card, time.time_ns()
        python = find_program(card, card.interpreter) if card.interpreter else sys.executable
        env = environment(card, self._home.catalog.settings, self.url, self.key)
        # As activating its environment would, so that its tools find that environment's programs.
        env["PATH"] = os.pathsep.join(filter(None, (os.path.dirname(python), env.get("PATH"))))
        project = _project(card, Path(python))
        self._child = await self._children.start(card, [python, str(MAIN)], env, project)
        self._logging = asyncio.create_task(self._log(self._child))
        name = card.entry.rpartition(":")[2]
        entry = f"{card.script}:{name}" if card.script else card.entry
        paths = [
            str(each) for each in (project, *([] if card.script else [card.directory, self._home.path.absolute()]))
        ]
        self.send({"type": "load", "entry": entry, "paths": paths})
        loaded = await self.receive()
        if loaded.get("type") != "loaded":
            log.debug("%s: %s", card.file, loaded.get("trace"))
            raise LoadFailed(loaded.get("message"))
        self.framework, self.description = loaded["framework"], loaded["description"]
        # A file that was saved while it was being imported counts as changed.
        stamps = {name: _stamp(name) for name in loaded["files"]}
        self._stamps = {name: 0 if began < (at or 0) <= time.time_ns() else at for name, at in stamps.items()}

    async def _log(self, child: Child) -> None:
        redactor = Redactor(held_secrets(self._home.catalog), [], shapes=True)
        second, count = 0, 0
        async for line in child.stderr_lines():
            now = int(time.monotonic())
            second, count = now, count + 1 if now == second else 1
            if count <= LOGGED_A_SECOND:
                self._last_words = redactor.text(line)[0]
                log.info("%s: %r", self.card.name, self._last_words, extra={"task_id": self.key.task_id})


def too_much(card: PythonCard, most: int) -> Stopped:
    return Stopped("error", f'"{card.name}" sent more than {most:,} bytes (limits.remote_bytes).')


def _project(card: PythonCard, python: Path) -> Path:
    """Where its authors would run it: beside its environment, or else beside its file."""
    script = card.script and Path(os.path.abspath(card.script))
    environment = python.parent.parent
    if card.interpreter and environment.name in ENVIRONMENTS and (not script or environment.parent in script.parents):
        return environment.parent
    return script.parent if script else card.directory


def _stamp(name: str) -> int | None:
    try:
        return os.stat(name).st_mtime_ns
    except OSError:
        return None


def _forget_bytecode(names: list[str]) -> None:
    """Cached bytecode can miss an edit made within the same second."""
    for path in map(Path, names):
        for cached in path.parent.glob(f"__pycache__/{glob.escape(path.stem)}.*.pyc"):
            with suppress(OSError):
                cached.unlink()
