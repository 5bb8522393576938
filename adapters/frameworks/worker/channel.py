"""The pipes to the gateway: one JSON object to a line."""

import asyncio
import itertools
import json
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NoReturn

Message = dict[str, Any]

_COMMANDS = ("load", "ping", "turn", "call")


class Channel:
    """Takes over stdin and stdout, and ends the process group when the gateway goes. Any thread may send."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._input = os.fdopen(os.dup(0), "rb")
        self._output = os.fdopen(os.dup(1), "wb")
        _redirect_standard_streams()
        self._writing = threading.RLock()
        self._commands: asyncio.Queue[Message] = asyncio.Queue()
        self._ids = itertools.count(1)
        self.on_cancel: Callable[[], object] = lambda: None
        self._waiting: dict[int, Future[Message]] = {}
        threading.Thread(target=self._read, name="gateway", daemon=True).start()

    async def command(self) -> Message:
        return await self._commands.get()

    def send(self, message: Message) -> None:
        line = json.dumps(message, ensure_ascii=False, allow_nan=False).encode(errors="replace")
        with self._writing:
            try:
                self._output.write(line + b"\n")
                self._output.flush()
            except OSError:
                _end_group()

    def request(self, message: Message) -> Future[Message]:
        """Sends the message with an `id`. A reply has the same `id`, or has none and answers the oldest request."""
        reply: Future[Message] = Future()
        with self._writing:
            number = next(self._ids)
            self._waiting[number] = reply
            try:
                self.send({**message, "id": number})
            except (TypeError, ValueError):
                del self._waiting[number]
                raise
        reply.add_done_callback(lambda _: self._withdraw(number) if reply.cancelled() else None)
        return reply

    def _withdraw(self, number: int) -> None:
        self._waiting.pop(number, None)
        self.send({"type": "withdraw", "id": number})

    def _read(self) -> None:
        try:
            for line in self._input:
                self._deliver(json.loads(line))
        except Exception:
            traceback.print_exc()
        finally:
            _end_group()

    def _deliver(self, message: Message) -> None:
        if message["type"] in _COMMANDS:
            self._loop.call_soon_threadsafe(self._commands.put_nowait, message)
            return
        if message["type"] == "cancel":
            self._loop.call_soon_threadsafe(lambda: self.on_cancel())
            return
        number = message.get("id", min(self._waiting.copy(), default=0))
        reply = self._waiting.pop(number, None)
        if reply is not None and reply.set_running_or_notify_cancel():
            reply.set_result(message)


def _redirect_standard_streams() -> None:
    null = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, 0)
    os.close(null)
    os.dup2(2, 1)
    # What the agent prints would otherwise wait in a buffer, and be lost when the process is killed.
    sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")  # type: ignore[union-attr]


def _end_group() -> NoReturn:
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)
    os._exit(1)
