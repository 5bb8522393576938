"""The card of an async function."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from isthmus.gateway.agents.card import CardWithOwnModels, CardWithTools, Roster
from isthmus.gateway.config.problems import Finding
from isthmus.gateway.config.values import (
    JsonObject,
    Name,
)


class PythonCard(CardWithOwnModels, CardWithTools):
    """An async function."""

    output = "code"
    takes_history = True

    kind: Literal["python"] = "python"
    entry: Name = Field(description="`package.module:function`, or `file.py:function` relative to the card.")
    options: JsonObject = Field(default={}, description="Any data, handed to the function as `run.options`.")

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

    def check(self, roster: Roster) -> Iterator[Finding]:
        if self.script and not os.path.isfile(self.script):
            yield ("entry",), f"there is no file {self.script}. The path starts at the card's own folder.", "error"
