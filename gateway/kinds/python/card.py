"""The card of an async function, or of an agent framework's agent."""

import ast
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from isthmus.gateway.agents.card import CardWithTools, Roster
from isthmus.gateway.agents.program import CardWithProcess
from isthmus.gateway.config.problems import Finding
from isthmus.gateway.config.values import (
    JsonObject,
    Name,
)


class PythonCard(CardWithProcess, CardWithTools):
    """An async function, or an agent of ADK, LangGraph, Pydantic AI, OpenAI Agents or Strands."""

    output = "code"
    takes_history = True

    kind: Literal["python"] = "python"
    entry: Name = Field(description="`package.module:name`, or `file.py:name` relative to the card.")
    options: JsonObject = Field(default={}, description="Any data, handed to the function as `run.options`.")
    interpreter: Name | None = Field(
        default=None,
        description="The Python of its own environment, which needs nothing of Isthmus. Default: the gateway's. "
        "A function gets a process of its own only with this key.",
    )

    @field_validator("entry")
    @classmethod
    def _names_a_function(cls, entry: str) -> str:
        where, _, function = entry.rpartition(":")
        if not function.isidentifier() or not (where.endswith(".py") or all(map(str.isidentifier, where.split(".")))):
            raise ValueError('must be "package.module:function" or "file.py:function".')
        return entry

    @property
    def script(self) -> Path | None:
        """The file that `entry` names, or None if it names a module."""
        where = self.entry.rpartition(":")[0]
        return self.directory / where if where.endswith(".py") else None

    @property
    def process_keys(self) -> list[str]:
        """Those that it sets of the keys which mean something only for a process of its own."""
        keys = ("interpreter", "env", "pass_env", "max_processes", "safe_to_repeat")
        return [key for key in keys if getattr(self, key) is not None]

    def check(self, roster: Roster) -> Iterator[Finding]:
        yield from super().check(roster)
        if self.process_keys and not self.interpreter and self.script and defines_function(self.script, self.entry):
            key = self.process_keys[0]
            yield (key,), f'"{key}" has no effect on an async function, unless "interpreter" is given too.', "warning"
        if self.script and not os.path.isfile(self.script):
            yield ("entry",), f"there is no file {self.script}. The path starts at the card's own folder.", "error"


def defines_function(file: Path, entry: str) -> bool:
    """Whether the file's text alone shows that `entry` names an async function."""
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.parse(file.read_bytes()).body:
            if isinstance(node, ast.AsyncFunctionDef) and node.name == entry.rpartition(":")[2]:
                # A decorator can make a framework's agent of it, as LangGraph's `entrypoint` does.
                return not node.decorator_list
    return False
