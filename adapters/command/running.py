"""One run of a program, from its start to its exit. It goes on while its task waits for an approver."""

from __future__ import annotations

import asyncio
import codecs
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from isthmus.adapters.process.children import Child
from isthmus.gateway.errors import Stopped
from isthmus.gateway.jobs.job import Job
from isthmus.gateway.models.local_endpoint import LocalKey
from isthmus.gateway.signals import Signal
from isthmus.gateway.tasks.parts import said

REPORT_EVERY = 0.1
"""Seconds. The lines of stderr that come meanwhile make one status."""
LAST_LINES = 20


class Running:
    """Feeds the program, and gathers what it writes."""

    def __init__(self, child: Child, key: LocalKey, folder: Path, given: dict[str, str], most_bytes: int) -> None:
        """`given` are the digests of the caller's files."""
        self.child = child
        self.key = key
        self.folder = folder
        self.given = given
        self._most_bytes = most_bytes
        self._bytes = 0
        self._stdout: list[str] = []
        self._stderr: deque[str] = deque(maxlen=LAST_LINES)
        self._unreported: deque[str] = deque(maxlen=LAST_LINES)
        self._written = Signal()
        self._gathering: asyncio.Future[Any] | None = None

    @property
    def text(self) -> str:
        return "".join(self._stdout).rstrip("\r\n")

    @property
    def last_words(self) -> str:
        return "\n".join(self._stderr)

    def begin(self, message: bytes) -> None:
        self._gathering = asyncio.gather(
            self._feed(message), self._read_stdout(), self._read_stderr(), self.child.ended()
        )
        self._gathering.add_done_callback(lambda _: self._written.notify())

    async def follow(self, job: Job) -> None:
        """Shows its output as it comes, until it has exited. Raises `Stopped` if it writes too much."""
        assert self._gathering is not None
        shown = 0
        while True:
            over = self._gathering.done()
            if self._bytes > self._most_bytes:
                raise Stopped("error", f"It wrote more than {self._most_bytes:,} bytes (limits.remote_bytes).")
            if shown < len(self._stdout):
                job.output.type("".join(self._stdout[shown:]))
                shown = len(self._stdout)
            if self._unreported:
                job.dialog.announce(said("\n".join(self._unreported)))
                self._unreported.clear()
                await asyncio.wait([self._gathering], timeout=REPORT_EVERY)
            elif over:
                return
            else:
                await self._written.wait()

    async def _feed(self, message: bytes) -> None:
        # A program need not read its input.
        with suppress(OSError, RuntimeError):
            self.child.stdin.write(message)
            self.child.stdin.close()
            await self.child.stdin.wait_closed()

    async def _read_stdout(self) -> None:
        decode = codecs.getincrementaldecoder("utf-8-sig")(errors="replace").decode
        while chunk := await self.child.stdout.read(2**16):
            if self._counted(len(chunk)):
                self._stdout.append(decode(chunk))
        self._stdout.append(decode(b"", True))

    async def _read_stderr(self) -> None:
        async for line in self.child.stderr_lines():
            if self._counted(len(line) + 1):
                self._stderr.append(line)
                self._unreported.append(line)

    def _counted(self, size: int) -> bool:
        self._bytes += size
        self._written.notify()
        if self._bytes > self._most_bytes:
            self.child.kill()
        return self._bytes <= self._most_bytes
