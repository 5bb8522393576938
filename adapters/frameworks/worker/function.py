"""Async functions."""

import inspect
import sys
from types import ModuleType
from typing import Any

from . import parts
from .channel import Channel, Message
from .run import Run


def provide_isthmus() -> None:
    """Lets a function import its names from `isthmus`, which its environment need not have."""
    module = sys.modules["isthmus"] = ModuleType("isthmus")
    names = ("CallFailed", "Data", "Failed", "File", "Reply", "Result", "Text")
    vars(module).update({name: getattr(parts, name) for name in names}, Run=Run)


class Adapter:
    """Holds an async function. It keeps no state of its own: its steps are stored by the gateway."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self.description = inspect.getdoc(function)

    async def call(self, channel: Channel, message: Message) -> Message:
        """Returns the last message of this attempt."""
        run = Run(channel, message)
        try:
            return {"type": "done", "parts": parts.written_parts(await self._function(run))}
        except parts.Stopped as stop:
            return {"type": "failed", "shown": True, "message": str(stop), "refusal": stop.refusal}
        finally:
            run.close()
