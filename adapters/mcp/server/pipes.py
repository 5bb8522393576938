"""The process's standard input and output, kept for the protocol alone."""

from __future__ import annotations

import asyncio
import os
import queue
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import suppress

_CHUNK = 1 << 16


class Pipes:
    """From its making, whatever else reads stdin finds it empty and whatever else prints goes to stderr.

    Its threads are daemons, unlike those of the SDK's own pipes, so a client that neither writes nor reads cannot keep
    the process from ending.
    """

    def __init__(self) -> None:
        self._input, self._output = os.dup(0), os.dup(1)
        empty = os.open(os.devnull, os.O_RDONLY)
        os.dup2(empty, 0)
        os.close(empty)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._received: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._unsent: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write_all, daemon=True)
        self._writer.start()

    async def lines(self) -> AsyncIterator[bytes]:
        """Each line that is not blank, until the client closes the pipe or `hang_up` is called."""
        threading.Thread(target=self._read_all, args=(asyncio.get_running_loop(),), daemon=True).start()
        while (line := await self._received.get()) is not None:
            if line.strip():
                yield line

    def hang_up(self) -> None:
        self._received.put_nowait(None)

    def send(self, line: bytes) -> None:
        self._unsent.put(line)

    def close(self) -> None:
        """Gives what is still unsent a moment to leave."""
        self._unsent.put(None)
        self._writer.join(1)

    def _read_all(self, loop: asyncio.AbstractEventLoop) -> None:
        partial = bytearray()
        # The loop may have closed by the time a read returns.
        with suppress(RuntimeError):
            with suppress(OSError):
                while chunk := os.read(self._input, _CHUNK):
                    *ends, rest = chunk.split(b"\n")
                    for end in ends:
                        loop.call_soon_threadsafe(self._received.put_nowait, bytes(partial + end))
                        partial.clear()
                    partial += rest
            loop.call_soon_threadsafe(self.hang_up)

    def _write_all(self) -> None:
        with suppress(OSError):
            while (line := self._unsent.get()) is not None:
                left = memoryview(line)
                while left:
                    left = left[os.write(self._output, left) :]
