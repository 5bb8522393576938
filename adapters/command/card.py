"""The card of a program."""

from typing import Literal

from pydantic import Field

from isthmus.gateway.agents.program import CardWithProcess, CommandLine


class CommandCard(CardWithProcess):
    """A program that is run once for each task."""

    takes_history = True

    kind: Literal["command"] = "command"
    command: CommandLine = Field(
        description="A program and its arguments, run without a shell. The message comes on its stdin."
    )
