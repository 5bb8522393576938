"""Carries out the gateway's commands, one at a time, on one event loop."""

import asyncio
import gc
from collections.abc import Coroutine
from typing import Any, NoReturn

from . import function
from .channel import Channel, Message
from .failures import Failure, failed
from .loading import load, users_files
from .turn import Adapter, Turn


class Worker:
    """The loaded agent, and the loop that it runs on."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._channel = Channel(self._loop)
        self._loaded: tuple[str, Adapter | function.Adapter] | None = None

    def serve(self) -> NoReturn:
        while True:
            command = self._run(self._channel.command(), stop_on_exit=False)
            try:
                self._channel.send(self._carry_out(command))
            except BaseException as error:
                self._channel.send(failed(error))

    def _carry_out(self, command: Message) -> Message:
        if command["type"] == "ping":
            return {"type": "pong"}
        return self._load(command) if command["type"] == "load" else self._turn(command)

    def _load(self, command: Message) -> Message:
        """The loop is not running here, so the user's module may call `asyncio.run`."""
        function.provide_isthmus()
        self._loaded = framework, adapter = load(command["entry"], command.get("paths") or [])
        # A framework's import leaves a great many objects, which each full collection would go through again.
        gc.freeze()
        description = str(adapter.description) if adapter.description else None
        return {"type": "loaded", "framework": framework, "description": description, "files": users_files()}

    def _turn(self, command: Message) -> Message:
        if self._loaded is None:
            raise Failure("No agent is loaded.")
        framework, adapter = self._loaded
        if isinstance(adapter, function.Adapter):
            return self._run(adapter.call(self._channel, command), stop_on_exit=True)
        return self._run(Turn(self._channel, framework, command).play(adapter), stop_on_exit=True)

    def _run(self, work: Coroutine[Any, Any, Message], *, stop_on_exit: bool) -> Message:
        """`sys.exit` in any task breaks out of the loop, and may leave the framework waiting for that task for ever."""
        asyncio.set_event_loop(self._loop)
        task = self._loop.create_task(work)
        task.add_done_callback(lambda _: self._loop.stop())
        self._channel.on_cancel = task.cancel if stop_on_exit else lambda: None
        exited: BaseException | None = None
        while not task.done():
            try:
                self._loop.run_forever()
            except (SystemExit, KeyboardInterrupt) as error:
                if stop_on_exit and exited is None:
                    exited = error
                    task.cancel()
        if exited is not None and (task.cancelled() or task.exception()):
            raise exited
        return task.result()


def serve() -> NoReturn:
    Worker().serve()
