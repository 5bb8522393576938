"""Child processes, each in a group of its own that ends with it, and none of which outlives the gateway."""

from __future__ import annotations

import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
from asyncio.subprocess import SubprocessStreamProtocol
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from isthmus.adapters.process import reaper
from isthmus.gateway.agents.card import Card
from isthmus.gateway.background import BackgroundTasks
from isthmus.gateway.errors import Stopped

GRACE = reaper.GRACE
LAST_OUTPUT = 1.0
"""Seconds for which a pipe is still read after its program has exited, since a daemon may hold it open."""
LONGEST_LINE = 4096


class Child(SubprocessStreamProtocol):
    """One running program."""

    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader

    def __init__(self) -> None:
        super().__init__(2**16, asyncio.get_running_loop())
        self.exited: asyncio.Future[int] = asyncio.get_running_loop().create_future()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._process: asyncio.SubprocessTransport = transport  # type: ignore[assignment]
        self.pid = self._process.get_pid()

    def process_exited(self) -> None:
        code = self._process.get_returncode()
        reaper.kill_group(self.pid)
        super().process_exited()
        asyncio.get_running_loop().call_later(LAST_OUTPUT, self._close_if_drained)
        self.exited.set_result(-1 if code is None else code)

    def kill(self, *, politely: bool = False) -> None:
        if not self.exited.done():
            reaper.kill_group(self.pid, politely=politely)
            if politely:
                asyncio.get_running_loop().call_later(GRACE, self.kill)

    async def ended(self) -> str:
        """Waits, and then says how, as the rest of a sentence."""
        code = await asyncio.shield(self.exited)
        return f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"

    async def stderr_lines(self, longest: int = LONGEST_LINE) -> AsyncIterator[str]:
        """A carriage return ends a line too, as progress bars use it. A long line comes in pieces."""
        partial = b""
        while chunk := await self.stderr.read(LONGEST_LINE):
            *lines, partial = (partial + chunk).replace(b"\r", b"\n").split(b"\n")
            if len(partial) >= longest:
                lines, partial = [*lines, partial], b""
            for line in filter(bytes.strip, lines):
                yield line.decode(errors="replace").rstrip()
            await asyncio.sleep(0)
        if partial.strip():
            yield partial.decode(errors="replace").rstrip()

    def close(self) -> None:
        """For a program whose output nobody will read."""
        self._process.close()

    def _close_if_drained(self) -> None:
        pipes = (self._process.get_pipe_transport(number) for number in (1, 2))
        if any(
            isinstance(pipe, asyncio.ReadTransport) and not (pipe.is_reading() or pipe.is_closing()) for pipe in pipes
        ):
            asyncio.get_running_loop().call_later(LAST_OUTPUT, self._close_if_drained)
        else:
            self.close()


class Children:
    """Starts this process's programs, and makes their temporary folders."""

    def __init__(self) -> None:
        self._reaper: subprocess.Popen[bytes] | None = None
        self._held: set[tuple[str, int | str]] = set()
        self._folders: dict[Path, tempfile.TemporaryDirectory[str]] = {}
        self._running: set[Child] = set()
        self._background = BackgroundTasks()

    async def start(self, card: Card, command: Sequence[str], env: Mapping[str, str], folder: Path) -> Child:
        """Raises `Stopped` if it cannot be started. It is never run by a shell."""
        starting = self._background.start(self._start(card, command, env, folder))
        try:
            return await asyncio.shield(starting)
        except asyncio.CancelledError:
            starting.add_done_callback(self._discard_started)
            raise

    def discard(self, child: Child, *, politely: bool = False) -> None:
        child.kill(politely=politely)
        child.exited.add_done_callback(lambda _: child.close())

    def make_folder(self) -> Path:
        made = tempfile.TemporaryDirectory(prefix="isthmus-task-", ignore_cleanup_errors=True)
        self._folders[Path(made.name)] = made
        self._hold(("folder", made.name))
        return Path(made.name)

    def remove_folder(self, folder: Path, after: Child | None) -> None:
        async def remove() -> None:
            if after:
                await after.ended()
            await asyncio.to_thread(self._folders.pop(folder).cleanup)
            self._release(("folder", str(folder)))

        self._background.start(remove())

    async def close(self) -> None:
        for child in list(self._running):
            self.discard(child)
        await self._background.finish(3)
        if self._running:
            await asyncio.wait([child.exited for child in self._running], timeout=3)
        if self._reaper:
            await asyncio.to_thread(self._reaper.communicate)

    async def _start(self, card: Card, command: Sequence[str], env: Mapping[str, str], folder: Path) -> Child:
        program = find_program(card, command[0])
        try:
            self._ensure_reaper()
            _, child = await asyncio.get_running_loop().subprocess_exec(
                Child, program, *command[1:], env=env, cwd=folder, start_new_session=True
            )
        except (OSError, ValueError) as error:
            cause = (
                os.strerror(error.errno) if isinstance(error, OSError) and error.errno else "its command is not valid"
            )
            raise Stopped("error", f'{card.file}: "{command[0]}" could not be started: {cause}.') from None

        def exited(_: object) -> None:
            self._running.discard(child)
            self._release(("group", child.pid))

        self._running.add(child)
        self._hold(("group", child.pid))
        child.exited.add_done_callback(exited)
        return child

    def _discard_started(self, starting: asyncio.Task[Child]) -> None:
        if not (starting.cancelled() or starting.exception()):
            self.discard(starting.result())

    def _ensure_reaper(self) -> None:
        if self._reaper is None or self._reaper.poll() is not None:
            command = [sys.executable, "-I", "-S", reaper.__file__]
            quiet = subprocess.DEVNULL
            self._reaper = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, bufsize=0, start_new_session=True
            )
            for item in self._held:
                self._tell("+", item)

    def _hold(self, item: tuple[str, int | str]) -> None:
        self._held.add(item)
        self._tell("+", item)

    def _release(self, item: tuple[str, int | str]) -> None:
        self._held.discard(item)
        self._tell("-", item)

    def _tell(self, sign: str, item: tuple[str, int | str]) -> None:
        if self._reaper and self._reaper.stdin:
            with suppress(OSError, ValueError):
                self._reaper.stdin.write(json.dumps([sign, *item]).encode() + b"\n")


def find_program(card: Card, name: str) -> str:
    """A path starts at the card's folder. A bare name is looked for on the gateway's PATH first. Raises `Stopped`."""
    beside = str(card.directory / os.path.expanduser(name))
    if found := shutil.which(beside if os.path.dirname(name) else name) or shutil.which(beside):
        return os.path.abspath(found)
    if os.path.isfile(beside):
        raise Stopped("error", f'{card.file}: "{name}" may not be run. Make it executable, with chmod +x.')
    raise Stopped("error", f'No program "{name}" is on the gateway\'s PATH or beside {card.file}.')
