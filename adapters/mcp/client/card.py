"""The card of an MCP server."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from isthmus.gateway.agents.card import ANYTHING, TEXT_AND_DATA, Card, Roster
from isthmus.gateway.agents.credential import CardWithCredential
from isthmus.gateway.config.problems import Finding, quoted, suggestion
from isthmus.gateway.config.values import Conflict, Filled, Name, Names, Several, Url, Variable
from isthmus.gateway.names import fits

_MAY_BE_SECRET = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_SURELY_SECRET = re.compile(r"(^|_)(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)


class McpCard(CardWithCredential):
    """The tools of an MCP server."""

    has_tools = True
    media_types = (TEXT_AND_DATA, ANYTHING)

    kind: Literal["mcp"] = "mcp"
    url: Url | None = Field(default=None, description="The server's URL. Give this or `command`.")
    command: Annotated[Several[str], Filled] | None = Field(
        default=None, description="A program and its arguments, run without a shell and spoken to over stdio."
    )
    env: dict[Name, str] = Field(default={}, description="Plain values for the program's environment. Not for secrets.")
    pass_env: Several[Variable] = Field(
        default=(), description="Variables of the gateway's own that the program is given."
    )
    expose: Annotated[Names, Filled] | None = Field(
        default=None, description="The tools to serve, as names or globs. Default: all of them."
    )
    safe_to_repeat: Names = Field(
        default=(), description="Tools that may be called again when a call's fate is unknown."
    )

    @field_validator("command", mode="before")
    @classmethod
    def _is_not_a_shell_line(cls, command: object) -> object:
        if isinstance(command, str) and re.search(r"\s", command.strip()):
            raise ValueError("is run without a shell, so it must be a list: [program, argument, argument].")
        return command

    @field_validator("safe_to_repeat", mode="before")
    @classmethod
    def _is_not_a_flag(cls, tools: object) -> object:
        if str(tools).lower() in ("true", "false", "yes", "no"):
            raise ValueError("must be a list of tool names on an mcp card.")
        return tools

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if not self.url and not self.command:
            raise Conflict("url", 'is missing. Give it or "command".')
        used, unused = ("url", ("command", "env", "pass_env")) if self.url else ("command", ("token_env", "oauth"))
        for key in unused:
            if getattr(self, key):
                raise Conflict(key, f'cannot be used with "{used}".')
        return self

    def secret_variables(self) -> set[str]:
        """Many of the variables that a program is given hold plain settings, which must not be redacted."""
        own = self.model_copy(update={"pass_env": ()})
        return Card.secret_variables(own) | set(filter(_MAY_BE_SECRET.search, self.pass_env))

    def tool_fault(self, tool: str) -> str | None:
        if fits((tool,), self.expose):
            return None
        return f'{quoted(tool)} is not under "expose" in {self.file}.{suggestion(tool, self.expose or ())}'

    def check(self, roster: Roster) -> Iterator[Finding]:
        for name in filter(_SURELY_SECRET.search, self.env):
            message = f'{quoted(name)} looks like a secret. Set it in the environment, and list it under "pass_env".'
            yield ("env", name), message, "warning"
