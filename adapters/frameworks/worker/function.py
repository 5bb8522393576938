"""Async functions."""

import inspect
from typing import Any

from .failures import Failure
from .turn import Done, Paused, Turn


class Adapter:
    """Holds an async function, which can be loaded and described but not yet run."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self.description = inspect.getdoc(function)

    async def run(self, turn: Turn) -> Done | Paused:
        raise Failure("An async function cannot run in a process of its own.")
